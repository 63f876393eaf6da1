#include "compute/cuda/step_tables.h"

#include "base/bytes.h"
#include "base/error.h"

namespace khipu::cuda {
namespace {

// Enough for the tables of most plans, which then go in one copy.
constexpr size_t kSheetBytesPerToken = 256;
constexpr size_t kLeastAppendedBytes = 4 * kKiB;

}  // namespace

const std::byte* StepTables::add_bytes(const std::string& key, size_t bytes, std::function<void(std::byte*)> fill) {
  if (!key.empty() && by_key_.contains(key)) return by_key_[key];
  bytes = round_up(bytes, 16);
  if (sheets_.empty() || sheets_.back().contents.size() + bytes > sheets_.back().capacity) {
    const size_t capacity = std::max(bytes, kSheetBytesPerToken * limits_.tokens);
    sheets_.push_back({home_.scratch.allocate(capacity), capacity});
  }
  Sheet& sheet = sheets_.back();
  const size_t offset = sheet.contents.size();
  sheet.contents.resize(offset + bytes);
  tables_.push_back({sheets_.size() - 1, offset, std::move(fill)});
  return by_key_[key] = sheet.address + offset;
}

const int* StepTables::count(Rows rows) {
  return add<int>("count" + name_of(rows), 1, [this, rows](int* count) { *count = row_count(rows); });
}

const TokenPlace* StepTables::places(Rows rows, int table) {
  return add_for_tokens<TokenPlace>(fmt::format("places in table {}", table), rows, 1,
                                    [this, table](const StepToken& token, TokenPlace* place) {
                                      *place = {pages(token.sequence, table), token.row};
                                    });
}

const std::byte* StepTables::append_bytes(std::span<const std::byte> bytes) {
  std::vector<std::byte>& contents = appended_.contents;
  const size_t offset = round_up(contents.size(), 16);
  contents.resize(offset);
  contents.insert(contents.end(), bytes.begin(), bytes.end());
  return appended_.address + std::min(offset, appended_.capacity);
}

const int* StepTables::positions(int sequence) {
  const StepSequence& own = step_->sequences[sequence];
  if (positions_[sequence] == nullptr) positions_[sequence] = append(std::span(own.positions, own.rows));
  return positions_[sequence];
}

void StepTables::bring_pages() {
  const std::vector<size_t>& starts = step_->page_starts;
  wanted_.clear();
  for (size_t list = 0; list < starts.size(); ++list) {
    const auto table = static_cast<int>(list % (starts.size() / step_->sequences.size()));
    const size_t end = list + 1 < starts.size() ? starts[list + 1] : step_->pages.size();
    for (size_t page = starts[list]; page < end; ++page) wanted_.push_back({table, step_->pages[page]});
  }
  for (const StepSequence& sequence : step_->sequences) {
    wanted_.push_back({PageKeeper::kState, reinterpret_cast<std::byte*>(sequence.state)});
  }
  home_.pages.bring(wanted_);
}

void StepTables::fill_all() {
  appended_.contents.resize(step_->pages.size() * sizeof(std::byte*));
  for (size_t page = 0; page < step_->pages.size(); ++page) {
    store_unaligned(&appended_.contents[page * sizeof(std::byte*)], wanted_[page].part);
  }
  pages_ = reinterpret_cast<Pages>(appended_.address);
  positions_.assign(step_->sequences.size(), nullptr);
  for (const Table& table : tables_) table.fill(&sheets_[table.sheet].contents[table.offset]);
}

void StepTables::send(const Step& step) {
  step_ = &step;
  bring_pages();
  // Addresses in it are known only once it is large enough, which is known only once it is filled.
  size_t needed = std::max(step.pages.size() * sizeof(std::byte*), kLeastAppendedBytes);
  do {
    if (needed > appended_.capacity) {
      std::shared_ptr<std::byte> larger = home_.share.gpu->allocate(std::bit_ceil(needed));
      if (!larger) fail_for_memory(home_.share, std::bit_ceil(needed));
      appended_ = {larger.get(), std::bit_ceil(needed)};
      appended_memory_ = std::move(larger);
    }
    fill_all();
    needed = appended_.contents.size();
  } while (needed > appended_.capacity);
  if (needed > 0) home_.share.gpu->upload(appended_.address, appended_.contents);
  for (const Sheet& sheet : sheets_) home_.share.gpu->upload(sheet.address, sheet.contents);
}

}  // namespace khipu::cuda
