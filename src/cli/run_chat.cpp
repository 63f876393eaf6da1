#include "cli/run_chat.h"

#include <algorithm>

#include "base/files.h"
#include "chat/prompt.h"
#include "cli/text_file.h"
#include "jinja/strings.h"

namespace khipu {
namespace {

std::string_view trimmed(std::string_view text) {
  const auto [begin, end] = jinja::strip_range(text, jinja::Side::kBoth);
  return text.substr(begin, end - begin);
}

// As a shell would have read it, or as a file manager drops it.
std::filesystem::path typed_path(std::string_view text) {
  if (text.size() > 2 && (text[0] == '"' || text[0] == '\'') && text.back() == text[0]) {
    return text.substr(1, text.size() - 2);
  }
  return text.starts_with("~/") ? environment("HOME").append(text.substr(1)) : std::string(text);
}

bool looks_like_command(std::string_view line) {
  return line.size() > 1 && line[0] == '/' &&
         std::all_of(line.begin() + 1, line.end(), [](char letter) { return letter >= 'a' && letter <= 'z'; });
}

}  // namespace

const char* const Chat::kCommandHelp =
    "In a chat:\n"
    "  /regen      answer the last message again\n"
    "  /clear      start again, with the same system message\n"
    "  /read FILE  put a text file before your next message\n"
    "  /help       list these commands\n"
    "  /exit       leave, as Ctrl-D or Ctrl-C on an empty line does\n"
    "Ctrl-C stops a reply. End a line with \\ to go on in the next.";

Chat::Chat(const ChatTemplate& chat_template, const Tokenizer& tokenizer, ChatRequest opening, Speaker& speaker,
           const Terminal& terminal)
    : template_(chat_template),
      tokenizer_(tokenizer),
      speaker_(speaker),
      terminal_(terminal),
      request_(std::move(opening)),
      opening_messages_(request_.messages.size()) {}

Chat::Outcome Chat::take_input(const std::string& input) {
  const std::string_view line = trimmed(input);
  if (line == "/exit" || line == "/quit") return Outcome::kExit;
  if (line == "/regen") {
    if (request_.messages.size() == opening_messages_) fail("there is no reply to write again");
    answer({request_.messages.begin(), request_.messages.end() - 1});
    return Outcome::kReplied;
  }
  if (line == "/help") {
    fmt::print(stderr, "{}\n", kCommandHelp);
  } else if (line == "/clear") {
    request_.messages.resize(opening_messages_);
    attached_.clear();
    terminal_.note("The chat is cleared.");
  } else if (line == "/read" || line.starts_with("/read ")) {
    if (line == "/read") fail("/read needs the name of a file");
    const std::string text = read_text(typed_path(trimmed(line.substr(line.find(' ')))));
    attached_ += text + "\n\n";
    terminal_.note(fmt::format("Read {}, which will go before your next message.", format_bytes(text.size())));
  } else if (terminal_.has_keyboard() && looks_like_command(line)) {
    fail("there is no command {}: see /help", line);
  } else if (!line.empty()) {
    say(input);
    return Outcome::kReplied;
  }
  return Outcome::kWaiting;
}

void Chat::say(const std::string& text) {
  jinja::List messages = request_.messages;
  // The files go even if the turn fails: they may be what is too long.
  messages.push_back(chat_message("user", std::exchange(attached_, {}) + text));
  answer(std::move(messages));
}

void Chat::answer(jinja::List messages) {
  ChatRequest request = request_;
  request.messages = std::move(messages);
  Prompt prompt = chat_prompt(template_.render(request), request.messages.size(), tokenizer_);
  // Nothing can be edited here: the chat is only extended, answered again or cleared. Points can be large.
  prompt.message_ends.erase(prompt.message_ends.begin() + opening_messages_, prompt.message_ends.end() - 1);
  const std::optional<std::string> reply = speaker_.reply_to(std::move(prompt));
  if (!reply) return;
  request.messages.push_back(chat_message("assistant", *reply));
  request_ = std::move(request);
}

}  // namespace khipu
