// A tenant's way back from the disk: a search, then room for what was found, then the reading. Pages that have
// left a GPU go back to it last.
#include <algorithm>

#include "memory/cache/prompt_cache.h"

namespace khipu {
namespace {

// Each failure removes a damaged entry, so the next search finds less.
constexpr int kMaxAttempts = 3;

}  // namespace

// The background thread has it until `waiting` is cleared.
struct Tenant::Fetch {
  Owner owner = 0;
  std::vector<Token> tokens;
  int limit = 0;
  int attempt = 0;
  bool waiting = true;
  Match found;
  int lost = 0;  // tokens that an earlier attempt found, and could not read
  bool reading = false, loaded = false;
  Snapshot pages;
};

void PromptCache::start_search(Tenant& tenant, std::span<const Token> tokens, int limit, int attempt) {
  const auto fetch = tenant.fetch_ = std::make_shared<Tenant::Fetch>(
      Tenant::Fetch{tenant.held_->owner, std::vector(tokens.begin(), tokens.end()), limit, attempt});
  background_.start({[this, fetch] { fetch->found = disk_->find(fetch->owner, fetch->tokens, fetch->limit); },
                     [fetch] { fetch->waiting = false; }, /*urgent=*/true});
}

Room PromptCache::start_load(Tenant& tenant) {
  const std::shared_ptr<Tenant::Fetch> fetch = tenant.fetch_;
  const auto tokens = std::span<const Token>(fetch->tokens).first(fetch->found.resumable);
  const int length = static_cast<int>(tokens.size());
  const int pages = divide_up(length, kPageRows);
  const int pages_there = tree_.match(fetch->owner, tokens, 0).held / kPageRows;
  Node* shared = tree_.hold(fetch->owner, tokens.first(pages_there * kPageRows));
  tenant.sequence = Sequence(memory_);
  tree_.release(std::exchange(tenant.held_, shared));

  const auto first_page = [&](int table) {
    const Table& declared = memory_.layout().tables[table];
    return declared.keeps_all() ? pages_there : declared.first_page(length);
  };
  size_t bytes = memory_.state_bytes();
  for (int table = kFirstSequenceTable; table < memory_.tables(); ++table) {
    bytes += (pages - first_page(table)) * memory_.page_bytes(table);
  }
  if (const Room room = make_room([bytes] { return bytes; }); room != Room::kMade) return room;

  Snapshot snapshot = tree_.snapshot(shared, /*whole=*/false);
  for (int table = kFirstSequenceTable; table < memory_.tables(); ++table) {
    snapshot.pages[table].resize(pages);
    for (int page = first_page(table); page < pages; ++page) snapshot.pages[table][page] = memory_.take_page(table);
  }
  if (memory_.state_bytes() > 0) snapshot.state = memory_.take_state();
  fetch->pages = std::move(snapshot);
  fetch->reading = fetch->waiting = true;
  background_.start({[this, fetch, tokens, pages_there] {
                       fetch->loaded = disk_->load(fetch->owner, tokens, pages_there, fetch->pages);
                     },
                     [fetch] { fetch->waiting = false; }, /*urgent=*/true});
  return Room::kSoon;
}

Room PromptCache::settle_with_disk(Tenant& tenant) {
  if (tenant.settled()) return Room::kMade;
  const std::shared_ptr<Tenant::Fetch> fetch = tenant.fetch_;
  if (fetch->waiting) return Room::kSoon;
  const Match& found = fetch->found;
  Match& match = tenant.match;
  if (!fetch->reading && found.resumable > match.resumable) return start_load(tenant);

  if (fetch->loaded) {
    tenant.sequence = Sequence(memory_, std::span(fetch->tokens).first(found.resumable), std::move(fetch->pages));
    tenant.held_ = tree_.extend(tenant.held_, tenant.sequence);
    tree_.add_point(tenant.held_, tenant.sequence);
    mark_saved(tenant.held_, /*with_point=*/true);
    usage_.disk_read_tokens += found.resumable - match.resumable;
    match.resumable = found.resumable;
  } else if (fetch->reading) {
    resume_from_tree(tenant, fetch->owner, fetch->tokens, fetch->limit);
    if (fetch->attempt < kMaxAttempts) {
      start_search(tenant, fetch->tokens, fetch->limit, fetch->attempt + 1);
      tenant.fetch_->lost = std::max(fetch->lost, found.known);
      return Room::kSoon;
    }
  }
  const int known = std::max(found.known, fetch->lost);
  if (known > match.known) match.ends_text = found.ends_text;
  match.known = std::max(match.known, known);
  if (fetch->loaded || !fetch->reading) match.held = std::max(match.held, found.held);
  tenant.fetch_.reset();
  return Room::kMade;
}

void PromptCache::start_fetching_pages(Tenant& tenant) {
  std::vector<std::pair<int, Page>> away;
  const auto note = [&](int table, const Page& page) {
    if (page && memory_.keeper().is_away(table, page.get())) away.emplace_back(table, page);
  };
  memory_.keeper().end_step();
  note(Memory::kState, tenant.sequence.state());
  for (int table = kFirstSequenceTable; table < memory_.tables(); ++table) {
    for (const Page& page : tenant.sequence.pages(table)) note(table, page);
  }
  tenant.is_near_ = std::make_shared<bool>(away.empty());
  if (away.empty()) return;
  const auto fetch = [this, away] {
    try {
      for (const auto& [table, page] : away) memory_.keeper().fetch(table, page.get());
    } catch (const std::exception&) {  // the step tries again, and reports it
    }
  };
  background_.start({fetch, [is_near = tenant.is_near_] { *is_near = true; }, /*urgent=*/true});
}

Room PromptCache::settle(Tenant& tenant) {
  if (const Room room = settle_with_disk(tenant); room != Room::kMade) return room;
  if (!tenant.is_near_) start_fetching_pages(tenant);
  return *tenant.is_near_ ? Room::kMade : Room::kSoon;
}

}  // namespace khipu
