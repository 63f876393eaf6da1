// Models that are loaded as requests ask for them. When too many are, the one that was used longest ago makes room.
#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "server/http/exchange.h"

namespace khipu::server {

struct Service;

struct ShelfOptions {
  int max_loaded = 4;
  bool autoload = true;
  size_t buffers = 0;  // as in a MemoryPlan, for requests whose model is not yet known

  // The names that there are now. Any thread may call it.
  std::function<std::vector<std::string>()> list;
  // The result owns its model and its engine.
  std::function<std::shared_ptr<Service>(const std::string& name)> load;
};

// Any thread may call it. Its answers must go before it does.
class Shelf {
 public:
  using Work = std::function<std::unique_ptr<Answer>(Service& service)>;

  struct Status {
    const char* value = "unloaded";  // or "loading", or "loaded"
    bool failed = false;             // at the last try
  };

  explicit Shelf(ShelfOptions options);
  // Unloads all, which writes their caches to the disk.
  ~Shelf();

  const ShelfOptions& options() const { return options_; }
  Status status_of(const std::string& name) const;

  // The model stays for as long as the answer does. If it is not loaded, requests wait their turn for it.
  std::unique_ptr<Answer> answer(const std::string& name, bool autoload, Work work, const Wake& wake);
  // Both return at once. A model leaves when its answers have ended.
  void load(const std::string& name);
  void unload(const std::string& name);

 private:
  using Lock = std::unique_lock<std::mutex>;
  struct Visit;
  class VisitAnswer;

  struct Place {
    std::shared_ptr<Service> service;  // null unless it is loaded
    int users = 0;
    uint64_t last_use = 0;
    bool leaving = false, failed = false;
  };
  struct Wish {
    std::string name;
    std::optional<std::weak_ptr<Visit>> visit;  // it expires if the client hangs up

    bool is_given_up() const { return visit && visit->expired(); }
  };

  void check_known(const std::string& name, int status) const;
  bool is_open(const std::string& name) const;
  bool is_wished_for(const std::string& name) const;
  // The oldest wish for a model that is not loaded, or null.
  const Wish* next_to_load();
  std::shared_ptr<Service> lend(const std::string& name);

  // On the shelf's own thread. Each says whether it did something, for which it may have released the lock.
  bool grant_one(Lock& lock);
  bool unload_one(Lock& lock);
  bool load_one(Lock& lock);
  void choose_one_to_leave();

  const ShelfOptions options_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, Place> places_;
  std::list<Wish> wishes_;  // the oldest first
  std::string draining_;    // it takes no new requests, so that those for other models are not starved
  uint64_t uses_ = 0;
  bool stopping_ = false;
  std::thread keeper_;
};

}  // namespace khipu::server
