// One repository on the hub, through the routes that Hugging Face's Python client uses, since mirrors serve those.
#pragma once

#include <string>
#include <vector>

#include "hub/listing.h"
#include "hub/online/http.h"

namespace khipu {

// Passing failures are retried, unless there is a deadline. Errors tell a gated repository, a private or missing one
// and a refused token apart.
class Remote {
 public:
  // An empty `token` stands for HF_TOKEN, else the saved one.
  Remote(std::string repository, const std::string& token);

  const std::string& repository() const { return repository_; }

  std::string newest_commit(const Deadline& deadline);
  std::vector<RepositoryFile> list_files(const std::string& commit, const Deadline& deadline);

  // Delivers the file from `first_byte` on, as HttpRequest::on_body does. It may start again from 0 at any time.
  void read(const std::string& commit, const RepositoryFile& file, uint64_t first_byte,
            const std::function<void(std::string_view bytes, uint64_t place)>& on_body);

  [[noreturn]] void fail_gated() const;

 private:
  std::string get_text(const std::string& url, const Deadline& deadline);
  // Sleeps and returns true if another attempt may do better.
  bool wait_to_retry(const HttpResult& result, int failures) const;
  [[noreturn]] void fail_request(const HttpResult& result, const std::string& attempted) const;

  std::string repository_;
  std::string endpoint_;
  std::string token_;
  Http http_;
};

}  // namespace khipu
