#include "server/adapter_scales.h"

namespace khipu::server {

AdapterScales::AdapterScales(const std::vector<AdapterFile>& adapters) {
  for (const AdapterFile& adapter : adapters) at_start_.push_back(adapter.scale);
}

std::vector<float> AdapterScales::of(uint64_t owner) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_owner_.find(owner);
  return found == by_owner_.end() ? at_start_ : found->second;
}

void AdapterScales::set(uint64_t owner, std::vector<float> scales) {
  const std::lock_guard lock(mutex_);
  by_owner_[owner] = std::move(scales);
}

std::vector<float> AdapterScales::read(const Fields& body) const {
  std::vector<float> scales(at_start_.size());
  for (const Fields& entry : body.objects("lora")) {
    if (scales.empty()) fail("`lora` names an adapter, and this server has none: start it with --lora");
    entry.require("id");
    const int id = entry.count("id", 0, 0, static_cast<int>(scales.size()) - 1);
    // Adding zero turns -0 into 0, as the scales' bytes are part of the cache's key.
    scales[id] = static_cast<float>(entry.number("scale", 0, -AdapterFile::kMaxScale, AdapterFile::kMaxScale)) + 0.0F;
  }
  return scales;
}

}  // namespace khipu::server
