// One GPU's parts of pages and states. They are on the GPU while it has room. Those that no step has used for longest
// move to their places in the host's page, and come back when a step needs them.
#pragma once

#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <unordered_map>

#include "base/page_keeper.h"
#include "compute/cuda/gpu.h"
#include "compute/network.h"

namespace khipu::cuda {

// Bytes [first, end) of a page.
struct Band {
  size_t first = 0, end = 0;
};
// By table, or PageKeeper::kState. They ascend and do not touch.
using Bands = std::map<int, std::vector<Band>>;

// What the tracks and states at this home take of each page.
Bands bands_of(const Network& network, int home);

// Any thread may call. No lock is held while a part crosses the bus, so only those who need that page wait for it.
class PageMirror {
 public:
  // A page, and then the GPU's part of it. That is null if the page is, or has no such part.
  struct Wanted {
    int table = 0;
    std::byte* page = nullptr;
    std::byte* part = nullptr;
  };

  PageMirror(const Network& network, int home);
  ~PageMirror();

  // A part is its bands end to end. This takes a place in the host's page to the same in the part.
  size_t offset_in_part(int table, size_t offset) const;
  // The least and the greatest share that a part has of its page.
  const std::pair<double, double>& shares() const { return shares_; }

  // They stay until the next call, or end_step(). If they need more than the share's room, it takes what the GPU has,
  // or throws.
  void bring(std::span<Wanted> pages);

  // As PageKeeper's, for the parts alone. `whole` has the layout of a page.
  void start(int table, std::byte* page);
  void copy(int table, const std::byte* from, std::byte* to);
  void read(int table, const std::byte* page, std::byte* whole);
  void end_step();
  bool is_away(int table, const std::byte* page);
  void fetch(int table, std::byte* page);
  void forget(const std::byte* page);

 private:
  struct Resident {
    int table = 0;
    std::byte* page = nullptr;
    std::shared_ptr<std::byte> part;
    uint64_t last_use = 0;
  };
  using Residents = std::list<Resident>;
  using Lock = std::unique_lock<std::mutex>;
  class Crossing;

  size_t part_bytes(int table) const { return offset_in_part(table, SIZE_MAX); }
  // body(first, bytes, where they start in the part) for each band.
  template <class Body>
  void for_bands(int table, const Body& body) const;
  void download(int table, const std::byte* part, std::byte* whole) const;

  void wait_for(Lock& lock, const std::byte* page);
  Resident* touch(const std::byte* page);
  std::shared_ptr<std::byte> make_part(Lock& lock, int table);
  std::byte* admit(int table, std::byte* page, std::shared_ptr<std::byte> part);
  std::byte* move_in(Lock& lock, int table, std::byte* page);
  Residents::iterator coldest();
  bool move_one_out(Lock& lock);
  void drop(const std::byte* page);
  void keep_spare_free();

  const GpuShare& share_;
  Bands bands_;
  std::pair<double, double> shares_;
  std::mutex mutex_;
  std::condition_variable changed_;
  Residents residents_;  // the least recently used first
  // A page that is not here has its part in the host's memory. One that has been started and never used has the end().
  std::unordered_map<const std::byte*, Residents::iterator> known_;
  std::set<const std::byte*> crossing_;
  size_t resident_bytes_ = 0;
  uint64_t uses_ = 0;
  bool stopping_ = false;
  std::thread mover_;  // from the first time that the room is full
};

}  // namespace khipu::cuda
