#include "server/shelf.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/log.h"
#include "formats/printable.h"
#include "server/errors.h"

namespace khipu::server {

struct Shelf::Visit {
  Work work;
  Wake wake;
  std::shared_ptr<Service> service;  // before the answer, which must go first
  std::unique_ptr<Answer> answer;
  std::atomic<bool> has_answer = false;

  void begin(std::shared_ptr<Service> lent) try {
    service = std::move(lent);
    give(std::exchange(work, {})(*service));
  } catch (const std::exception& failure) {
    give(ready_answer(error_output(failure)));
  }

  void give(std::unique_ptr<Answer> made) {
    answer = std::move(made);
    has_answer = true;
    wake();
  }
};

class Shelf::VisitAnswer final : public Answer {
 public:
  explicit VisitAnswer(std::shared_ptr<Visit> visit) : visit_(std::move(visit)) {}

  std::optional<Output> poll(bool quiet) override {
    return visit_->has_answer ? visit_->answer->poll(quiet) : std::nullopt;
  }

 private:
  std::shared_ptr<Visit> visit_;
};

Shelf::Shelf(ShelfOptions options) : options_(std::move(options)) {
  keeper_ = std::thread([this] {
    for (Lock lock(mutex_); !stopping_;) {
      std::erase_if(wishes_, [](const Wish& wish) { return wish.is_given_up(); });
      choose_one_to_leave();
      if (!grant_one(lock) && !unload_one(lock) && !load_one(lock)) changed_.wait(lock);
    }
  });
}

Shelf::~Shelf() {
  {
    const Lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  keeper_.join();
}

Shelf::Status Shelf::status_of(const std::string& name) const {
  const Lock lock(mutex_);
  const auto found = places_.find(name);
  if (found != places_.end() && found->second.service) return {"loaded"};
  if (is_wished_for(name)) return {"loading"};
  return {.failed = found != places_.end() && found->second.failed};
}

void Shelf::check_known(const std::string& name, int status) const {
  if (name.empty()) throw HttpError(400, "model name is missing from the request: give `model`, as /models lists them");
  if (std::ranges::count(options_.list(), name) == 0)
    throw HttpError(status, fmt::format("model '{:.200}' not found: /models lists them", name));
}

bool Shelf::is_open(const std::string& name) const {
  const auto found = places_.find(name);
  return found != places_.end() && found->second.service && !found->second.leaving && name != draining_;
}

bool Shelf::is_wished_for(const std::string& name) const {
  return std::ranges::any_of(wishes_, [&](const Wish& wish) { return wish.name == name && !wish.is_given_up(); });
}

const Shelf::Wish* Shelf::next_to_load() {
  const auto wish = std::ranges::find_if(wishes_, [&](const Wish& each) { return !places_[each.name].service; });
  return wish == wishes_.end() ? nullptr : &*wish;
}

// The lock is held, and must not be when the result is dropped.
std::shared_ptr<Service> Shelf::lend(const std::string& name) {
  Place& place = places_.at(name);
  ++place.users;
  place.last_use = ++uses_;
  return {place.service.get(), [this, &place](Service* /*lent*/) {
            const Lock lock(mutex_);
            --place.users;
            place.last_use = ++uses_;
            changed_.notify_one();
          }};
}

std::unique_ptr<Answer> Shelf::answer(const std::string& name, bool autoload, Work work, const Wake& wake) {
  const auto visit = std::make_shared<Visit>(std::move(work), wake);
  if (Lock lock(mutex_); is_open(name)) {
    std::shared_ptr<Service> service = lend(name);
    lock.unlock();
    visit->begin(std::move(service));
    return std::make_unique<VisitAnswer>(visit);
  }
  check_known(name, 400);
  if (!autoload && status_of(name).value == std::string_view("unloaded"))
    throw HttpError(400, "model is not loaded: POST its name to /models/load");
  const Lock lock(mutex_);
  wishes_.push_back({name, visit});
  changed_.notify_one();
  return std::make_unique<VisitAnswer>(visit);
}

void Shelf::load(const std::string& name) {
  check_known(name, 404);
  if (status_of(name).value != std::string_view("unloaded")) throw HttpError(400, "model is already running");
  const Lock lock(mutex_);
  wishes_.push_back({name});
  changed_.notify_one();
}

void Shelf::unload(const std::string& name) {
  const Lock lock(mutex_);
  const auto found = places_.find(name);
  if (found == places_.end() || !found->second.service) throw HttpError(400, "model is not running");
  found->second.leaving = true;
  changed_.notify_one();
}

void Shelf::choose_one_to_leave() {
  const std::string chosen_before = std::exchange(draining_, {});
  std::vector<std::pair<const std::string, Place>*> loaded;
  for (auto& entry : places_) {
    if (entry.second.service) loaded.push_back(&entry);
  }
  if (next_to_load() == nullptr || std::ssize(loaded) < options_.max_loaded) return;
  auto& [name, place] = *std::ranges::min(loaded, {}, [&](const auto* entry) {
    const bool is_wanted = entry->second.users > 0 || is_wished_for(entry->first);
    // The choice stays while all are busy, or none would ever run out of answers.
    return std::tuple(is_wanted, !entry->second.leaving, entry->first != chosen_before, entry->second.last_use);
  });
  draining_ = name;
  place.leaving |= place.users == 0;
}

bool Shelf::grant_one(Lock& lock) {
  const auto wish = std::ranges::find_if(wishes_, [&](const Wish& each) { return is_open(each.name); });
  if (wish == wishes_.end()) return false;
  std::shared_ptr<Service> service = lend(wish->name);
  std::shared_ptr<Visit> visit = wish->visit.value_or(std::weak_ptr<Visit>()).lock();
  wishes_.erase(wish);
  lock.unlock();
  if (visit) visit->begin(service);
  visit = nullptr;
  service = nullptr;
  lock.lock();
  return true;
}

bool Shelf::unload_one(Lock& lock) {
  for (auto& [name, place] : places_) {
    if (!place.leaving || place.users > 0) continue;
    std::shared_ptr<Service> service = std::exchange(place, {}).service;
    lock.unlock();
    service = nullptr;
    log_info("unloaded {}", printable(name));
    lock.lock();
    return true;
  }
  return false;
}

bool Shelf::load_one(Lock& lock) {
  const Wish* next = next_to_load();
  const auto loaded = std::ranges::count_if(places_, [](const auto& entry) { return entry.second.service != nullptr; });
  if (next == nullptr || loaded >= options_.max_loaded) return false;
  const std::string name = next->name;
  lock.unlock();
  log_info("loading {}", printable(name));
  try {
    std::shared_ptr<Service> service = options_.load(name);
    lock.lock();
    places_[name] = {.service = std::move(service), .last_use = ++uses_};
    // Before it can be chosen to leave again.
    while (grant_one(lock)) continue;
  } catch (const std::exception& failure) {
    const HttpError error(500, fmt::format("model '{}' failed to load: {}", name, failure.what()));
    log_warning("{}", printable(error.what(), 4096));
    lock.lock();
    places_[name].failed = true;
    std::erase_if(wishes_, [&](const Wish& wish) {
      const std::shared_ptr<Visit> visit = wish.visit && wish.name == name ? wish.visit->lock() : nullptr;
      if (visit) visit->give(ready_answer(error_output(error)));
      return wish.name == name;
    });
  }
  return true;
}

}  // namespace khipu::server
