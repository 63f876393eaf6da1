#include "compute/cuda/page_mirror.h"

#include "base/bytes.h"
#include "base/log.h"
#include "base/mapping.h"
#include "compute/cuda/arena.h"
#include "compute/op_needs.h"

namespace khipu::cuda {
namespace {

constexpr int kState = PageKeeper::kState;

std::vector<Band> merged(std::vector<Band> bands) {
  std::ranges::sort(bands, {}, &Band::first);
  std::vector<Band> apart;
  for (const Band& band : bands) {
    if (band.first == band.end) continue;
    if (apart.empty() || apart.back().end < band.first) apart.push_back(band);
    apart.back().end = std::max(apart.back().end, band.end);
  }
  return apart;
}

}  // namespace

Bands bands_of(const Network& network, int home) {
  Bands bands;
  for (int table = kState; table < std::ssize(network.memory.tables); ++table) bands[table] = {};
  const auto add = [&](int table, size_t first, size_t bytes) {
    bands[table].push_back({first, first + round_up<size_t>(bytes, 64)});
  };
  for_plans(network, [&](const Plan& plan) {
    for (const Node& node : plan.nodes) {
      if (node.home != home) continue;
      const OpNeeds needs = needs_of(node.op);
      if (needs.state) add(kState, needs.state->first * sizeof(float), needs.state->floats * sizeof(float));
      for (const int index : needs.tracks)
        add(plan.tracks[index].table, plan.tracks[index].page_offset, plan.tracks[index].page_bytes());
    }
  });
  for (auto& [table, own] : bands) own = merged(own);
  return bands;
}

PageMirror::PageMirror(const Network& network, int home)
    : share_(network.gpus[home - 1]), bands_(bands_of(network, home)), shares_(1, 0) {
  for (const auto& [table, own] : bands_) {
    const auto whole =
        static_cast<double>(table == kState ? network.memory.state_bytes : network.memory.tables[table].page_bytes);
    if (whole > 0)
      shares_ = {std::min(shares_.first, part_bytes(table) / whole),
                 std::max(shares_.second, part_bytes(table) / whole)};
  }
  shares_.first = std::min(shares_.first, shares_.second);
}

size_t PageMirror::offset_in_part(int table, size_t offset) const {
  size_t before = 0;
  for (const Band& band : bands_.at(table)) before += std::clamp(offset, band.first, band.end) - band.first;
  return before;
}

template <class Body>
void PageMirror::for_bands(int table, const Body& body) const {
  for (const Band& band : bands_.at(table)) body(band.first, band.end - band.first, offset_in_part(table, band.first));
}

PageMirror::~PageMirror() {
  if (!mover_.joinable()) return;
  {
    const Lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  mover_.join();
}

// While it lasts the lock is released, and the page is this thread's alone.
class PageMirror::Crossing {
 public:
  Crossing(PageMirror& mirror, Lock& lock, const std::byte* page) : mirror_(mirror), lock_(lock), page_(page) {
    mirror.crossing_.insert(page);
    lock.unlock();
  }
  Crossing(const Crossing&) = delete;
  ~Crossing() {
    lock_.lock();
    mirror_.crossing_.erase(page_);
    mirror_.changed_.notify_all();
  }

 private:
  PageMirror& mirror_;
  Lock& lock_;
  const std::byte* page_;
};

void PageMirror::wait_for(Lock& lock, const std::byte* page) {
  changed_.wait(lock, [&] { return !crossing_.contains(page); });
}

void PageMirror::download(int table, const std::byte* part, std::byte* whole) const {
  for_bands(table, [&](size_t first, size_t bytes, size_t in_part) {
    share_.gpu->download({whole + first, bytes}, part + in_part);
  });
}

PageMirror::Resident* PageMirror::touch(const std::byte* page) {
  const auto found = known_.find(page);
  if (found == known_.end() || found->second == residents_.end()) return nullptr;
  residents_.splice(residents_.end(), residents_, found->second);
  found->second->last_use = uses_;
  return &*found->second;
}

// The end(), if all are in use or on their way out.
PageMirror::Residents::iterator PageMirror::coldest() {
  const auto found =
      std::ranges::find_if(residents_, [&](const Resident& each) { return !crossing_.contains(each.page); });
  return found != residents_.end() && found->last_use < uses_ ? found : residents_.end();
}

bool PageMirror::move_one_out(Lock& lock) {
  const auto leaving = coldest();
  if (leaving == residents_.end()) return false;
  {
    const Crossing crossing(*this, lock, leaving->page);
    download(leaving->table, leaving->part.get(), leaving->page);
  }
  drop(leaving->page);
  return true;
}

// New pages take from the spare, and this thread frees it again, so that a step seldom waits for a page to leave.
void PageMirror::keep_spare_free() try {
  Lock lock(mutex_);
  while (!stopping_) {
    if (resident_bytes_ <= share_.room || !move_one_out(lock)) changed_.wait(lock);
  }
} catch (const std::exception& failure) {
  log_warning("pages no longer leave {} ahead of time: {}", share_.name, failure.what());
}

// Null if the GPU has no room, even without all that the present use does not need.
std::shared_ptr<std::byte> PageMirror::make_part(Lock& lock, int table) {
  const size_t bytes = part_bytes(table);
  while (resident_bytes_ + bytes > share_.room + share_.spare && move_one_out(lock)) continue;
  while (true) {
    if (std::shared_ptr<std::byte> part = share_.gpu->allocate(bytes)) return part;
    if (!move_one_out(lock)) return nullptr;
  }
}

std::byte* PageMirror::admit(int table, std::byte* page, std::shared_ptr<std::byte> part) {
  known_[page] = residents_.insert(residents_.end(), {table, page, std::move(part), uses_});
  resident_bytes_ += part_bytes(table);
  if (resident_bytes_ > share_.room && !mover_.joinable()) mover_ = std::thread([this] { keep_spare_free(); });
  if (resident_bytes_ > share_.room) changed_.notify_all();
  return residents_.back().part.get();
}

std::byte* PageMirror::move_in(Lock& lock, int table, std::byte* page) {
  std::shared_ptr<std::byte> part;
  // Making room releases the lock, and another thread may bring the page meanwhile.
  while (true) {
    wait_for(lock, page);
    if (const Resident* resident = touch(page)) return resident->part.get();
    if (part) break;
    part = make_part(lock, table);
    if (!part) fail_for_memory(share_, part_bytes(table));
  }
  if (!known_.contains(page)) {
    const Crossing crossing(*this, lock, page);
    for_bands(table, [&](size_t first, size_t bytes, size_t in_part) {
      share_.gpu->upload_aside(part.get() + in_part, {page + first, bytes});
    });
    for_bands(table, [&](size_t first, size_t bytes, size_t /*in_part*/) {
      release_anonymous_pages({page + first, bytes});
    });
  } else if (table == kState) {
    share_.gpu->clear(part.get(), part_bytes(table));
  }
  return admit(table, page, std::move(part));
}

void PageMirror::bring(std::span<Wanted> pages) {
  Lock lock(mutex_);
  ++uses_;
  // First, so that none of them leaves to make room for another.
  for (Wanted& wanted : pages) {
    const Resident* resident = touch(wanted.page);
    wanted.part = resident == nullptr || crossing_.contains(wanted.page) ? nullptr : resident->part.get();
  }
  for (Wanted& wanted : pages) {
    if (wanted.part != nullptr || wanted.page == nullptr || bands_.at(wanted.table).empty()) continue;
    wanted.part = move_in(lock, wanted.table, wanted.page);
  }
  if (resident_bytes_ > share_.room) changed_.notify_all();
}

void PageMirror::end_step() {
  const Lock lock(mutex_);
  ++uses_;
}

bool PageMirror::is_away(int table, const std::byte* page) {
  const Lock lock(mutex_);
  return !bands_.at(table).empty() && (touch(page) == nullptr || crossing_.contains(page));
}

void PageMirror::fetch(int table, std::byte* page) {
  Lock lock(mutex_);
  if (!bands_.at(table).empty()) move_in(lock, table, page);
}

void PageMirror::start(int table, std::byte* page) {
  const Lock lock(mutex_);
  if (!bands_.at(table).empty()) known_[page] = residents_.end();
}

void PageMirror::copy(int table, const std::byte* from, std::byte* to) {
  Lock lock(mutex_);
  wait_for(lock, from);
  const Resident* original = touch(from);
  std::shared_ptr<std::byte> part = original == nullptr ? nullptr : make_part(lock, table);
  if (!part) {
    lock.unlock();
    return read(table, from, to);
  }
  share_.gpu->copy(part.get(), original->part.get(), part_bytes(table));
  admit(table, to, std::move(part));
}

void PageMirror::read(int table, const std::byte* page, std::byte* whole) {
  Lock lock(mutex_);
  wait_for(lock, page);
  const auto found = known_.find(page);
  if (found == known_.end()) {
    const Crossing crossing(*this, lock, page);
    for_bands(table,
              [&](size_t first, size_t bytes, size_t /*in_part*/) { std::memcpy(whole + first, page + first, bytes); });
  } else if (found->second == residents_.end()) {
    for_bands(table, [&](size_t first, size_t bytes, size_t /*in_part*/) { std::memset(whole + first, 0, bytes); });
  } else {
    // A page that is read is shared, so no step writes it, and steps may go on reading it.
    const std::shared_ptr<std::byte> part = found->second->part;
    lock.unlock();
    download(table, part.get(), whole);
  }
}

void PageMirror::drop(const std::byte* page) {
  const auto found = known_.extract(page);
  if (found.empty() || found.mapped() == residents_.end()) return;
  resident_bytes_ -= part_bytes(found.mapped()->table);
  residents_.erase(found.mapped());
}

void PageMirror::forget(const std::byte* page) {
  Lock lock(mutex_);
  wait_for(lock, page);
  drop(page);
}

}  // namespace khipu::cuda
