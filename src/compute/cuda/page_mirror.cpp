#include "compute/cuda/page_mirror.h"

#include "base/bytes.h"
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

std::byte* PageMirror::touch(const std::byte* page) {
  const auto found = known_.find(page);
  if (found == known_.end() || found->second == residents_.end()) return nullptr;
  residents_.splice(residents_.end(), residents_, found->second);
  found->second->last_use = uses_;
  return found->second->part.get();
}

bool PageMirror::move_one_out() {
  if (residents_.empty() || residents_.front().last_use == uses_) return false;
  const Resident& coldest = residents_.front();
  read_part(coldest.table, coldest.page, coldest.page);
  drop(coldest.page);
  return true;
}

// Null if the GPU has no room, even without all that the present use does not need.
std::byte* PageMirror::admit(int table, std::byte* page) {
  const size_t bytes = part_bytes(table);
  while (resident_bytes_ + bytes > share_.room && move_one_out()) continue;
  std::shared_ptr<std::byte> part;
  while (!(part = share_.gpu->allocate(bytes))) {
    if (!move_one_out()) return nullptr;
  }
  resident_bytes_ += bytes;
  known_[page] = residents_.insert(residents_.end(), {table, page, part, uses_});
  return part.get();
}

void PageMirror::bring(std::span<Wanted> pages) {
  const std::lock_guard lock(mutex_);
  ++uses_;
  for (Wanted& wanted : pages) wanted.part = touch(wanted.page);
  for (Wanted& wanted : pages) {
    if (wanted.part != nullptr || wanted.page == nullptr || bands_.at(wanted.table).empty()) continue;
    wanted.part = touch(wanted.page);  // sequences share pages
    if (wanted.part != nullptr) continue;
    const bool is_blank = known_.contains(wanted.page);
    wanted.part = admit(wanted.table, wanted.page);
    if (wanted.part == nullptr) fail_for_memory(share_, part_bytes(wanted.table));
    if (is_blank && wanted.table == kState) share_.gpu->clear(wanted.part, part_bytes(kState));
    if (is_blank) continue;
    for_bands(wanted.table, [&](size_t first, size_t bytes, size_t in_part) {
      share_.gpu->upload(wanted.part + in_part, {wanted.page + first, bytes});
      release_anonymous_pages({wanted.page + first, bytes});
    });
  }
}

void PageMirror::start(int table, std::byte* page) {
  const std::lock_guard lock(mutex_);
  if (!bands_.at(table).empty()) known_[page] = residents_.end();
}

void PageMirror::copy(int table, const std::byte* from, std::byte* to) {
  const std::lock_guard lock(mutex_);
  ++uses_;
  const std::byte* original = touch(from);
  std::byte* own = original == nullptr ? nullptr : admit(table, to);
  own == nullptr ? read_part(table, from, to) : share_.gpu->copy(own, original, part_bytes(table));
}

void PageMirror::read_part(int table, const std::byte* page, std::byte* whole) {
  const auto found = known_.find(page);
  for_bands(table, [&](size_t first, size_t bytes, size_t in_part) {
    if (found == known_.end()) return void(std::memcpy(whole + first, page + first, bytes));
    if (found->second == residents_.end()) return void(std::memset(whole + first, 0, bytes));
    share_.gpu->download({whole + first, bytes}, found->second->part.get() + in_part);
  });
}

void PageMirror::read(int table, const std::byte* page, std::byte* whole) {
  const std::lock_guard lock(mutex_);
  read_part(table, page, whole);
}

void PageMirror::drop(const std::byte* page) {
  const auto found = known_.extract(page);
  if (found.empty() || found.mapped() == residents_.end()) return;
  resident_bytes_ -= part_bytes(found.mapped()->table);
  residents_.erase(found.mapped());
}

void PageMirror::forget(const std::byte* page) {
  const std::lock_guard lock(mutex_);
  drop(page);
}

}  // namespace khipu::cuda
