#include "server/http/exchange.h"

#include <charconv>

namespace khipu::server {
namespace {

std::string value_of(const HttpRequest::Names& names, std::string_view name) {
  const auto found = names.find(name);
  return found == names.end() ? "" : found->second;
}

std::string unescaped(std::string_view text) {
  std::string plain;
  for (size_t index = 0; index < text.size(); ++index) {
    unsigned char byte = 0;
    const char* digits = text.data() + index + 1;
    const bool escape = text[index] == '%' && index + 2 < text.size() &&
                        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    plain += escape ? static_cast<char>(byte) : text[index];
    if (escape) index += 2;
  }
  return plain;
}

class ReadyAnswer final : public Answer {
 public:
  explicit ReadyAnswer(Output output) : output_(std::move(output)) {}
  std::optional<Output> poll(bool /*quiet*/) override { return std::move(output_); }

 private:
  Output output_;
};

}  // namespace

std::string HttpRequest::header(std::string_view name) const { return value_of(headers, name); }

std::string HttpRequest::parameter(std::string_view name) const { return value_of(query, name); }

void set_target(HttpRequest& request, std::string_view target) {
  size_t end = target.find('?');
  request.path = unescaped(target.substr(0, end));
  while (end < target.size()) {
    const size_t begin = end + 1;
    end = target.find('&', begin);
    const std::string_view pair = target.substr(begin, end - begin);
    const size_t equals = pair.find('=');
    request.query[unescaped(pair.substr(0, equals))] = equals < pair.size() ? unescaped(pair.substr(equals + 1)) : "1";
  }
}

std::unique_ptr<Answer> ready_answer(Output output) { return std::make_unique<ReadyAnswer>(std::move(output)); }

}  // namespace khipu::server
