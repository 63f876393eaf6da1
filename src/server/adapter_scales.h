// How strongly each LoRA adapter applies to the requests that do not say.
#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "models/model.h"
#include "server/fields.h"

namespace khipu::server {

// Each owner has its own, so no client changes another's replies. Any thread may call it.
class AdapterScales {
 public:
  explicit AdapterScales(const std::vector<AdapterFile>& adapters);

  std::vector<float> of(uint64_t owner) const;
  void set(uint64_t owner, std::vector<float> scales);
  // From the field `lora`: [{"id": 0, "scale": 0.5}]. An adapter that it leaves out is not applied.
  std::vector<float> read(const Fields& body) const;

 private:
  std::vector<float> at_start_;
  mutable std::mutex mutex_;
  std::map<uint64_t, std::vector<float>> by_owner_;
};

}  // namespace khipu::server
