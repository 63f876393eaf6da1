// Saving, restoring and erasing the text that a slot last held.
#include <algorithm>
#include <charconv>

#include "server/outcome_answer.h"
#include "server/routes.h"

namespace khipu::server {
namespace {

using Clock = std::chrono::steady_clock;

int read_slot(const Call& call) {
  const std::string text = call.request.path.substr(call.request.path.rfind('/') + 1);
  int slot = -1;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), slot).ptr;
  if (end != text.data() + text.size() || slot < 0 || slot >= call.service.slots.size()) {
    fail("there is no slot \"{:.20}\": the ids are 0 to {}", text, call.service.slots.size() - 1);
  }
  return slot;
}

std::string read_filename(const Fields& body) {
  constexpr size_t kLongestName = 200;  // it gets a suffix while it is being written
  body.require("filename");
  std::string name = body.text("filename");
  const auto is_odd = [](unsigned char letter) { return letter < ' ' || letter == '/' || letter == '\\'; };
  if (name.empty() || name.size() > kLongestName || name.starts_with('.') || std::ranges::any_of(name, is_odd)) {
    body.refuse("filename", "the plain name of a file, without a folder");
  }
  return name;
}

JsonText describe(int slot, const std::string& name, const char* timing, Clock::time_point start) {
  const double milliseconds = std::chrono::duration<double, std::milli>(Clock::now() - start).count();
  return JsonText::object(
      {{"id_slot", slot}, {"filename", name}, {"timings", JsonText::object({{timing, milliseconds}})}});
}

}  // namespace

std::unique_ptr<Answer> act_on_slot(const Call& call) {
  Service& service = call.service;
  if (service.options.slot_folder.empty()) {
    throw HttpError(501, "This server does not support slots action. Start it with `--slot-save-path`");
  }
  const int slot = read_slot(call);
  const uint64_t owner = call.owner;
  const std::string action = call.request.parameter("action");
  std::vector<Token> text = service.slots.text(slot, owner);
  const size_t length = text.size();
  const Clock::time_point start = Clock::now();
  std::unique_ptr<OutcomeAnswer> answer;
  if (action == "save") {
    const std::string name = read_filename(call.body);
    answer = std::make_unique<OutcomeAnswer>(call, [=](const Outcome& outcome) {
      return json_output(describe(slot, name, "save_ms", start).add("n_saved", length).add("n_written", outcome.bytes));
    });
    service.engine.save(owner, std::move(text), service.options.slot_folder / name, answer->outcome());
  } else if (action == "restore") {
    const std::string name = read_filename(call.body);
    answer = std::make_unique<OutcomeAnswer>(call, [=, &service](const Outcome& outcome) {
      service.slots.set_text(slot, owner, outcome.tokens);
      return json_output(describe(slot, name, "restore_ms", start)
                             .add("n_restored", outcome.tokens.size())
                             .add("n_read", outcome.bytes));
    });
    service.engine.restore(owner, service.options.slot_folder / name, answer->outcome());
  } else if (action == "erase") {
    answer = std::make_unique<OutcomeAnswer>(call, [=](const Outcome& /*outcome*/) {
      return json_output(JsonText::object({{"id_slot", slot}, {"n_erased", length}}));
    });
    if (length > 0) service.slots.set_text(slot, owner, {});
    service.engine.forget(service.cache_owner(owner), std::move(text), answer->outcome());
  } else {
    fail("`action` must be save, restore or erase, not \"{:.20}\"", action);
  }
  return answer;
}

}  // namespace khipu::server
