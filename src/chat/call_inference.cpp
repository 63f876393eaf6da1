#include "chat/call_inference.h"

#include <algorithm>

#include "base/error.h"
#include "chat/scanner.h"
#include "jinja/json.h"

namespace khipu {
namespace {

using Body = CallFormat::Body;
using std::string_view;
constexpr size_t kNowhere = string_view::npos;

constexpr string_view kFirstKey = "khipu_left", kFirstValue = "khipu-one";
constexpr string_view kSecondKey = "khipu_right", kSecondValue = "khipu-two";

// Tags such as <|this|> and [THIS], words, and single signs.
std::vector<string_view> atoms_of(string_view text) {
  const auto is_word = [](unsigned char letter) {
    return letter >= 0x80 || letter == '_' || std::isalnum(letter) != 0;
  };
  std::vector<string_view> atoms;
  while (!text.empty()) {
    size_t size = std::max<size_t>(std::ranges::find_if_not(text, is_word) - text.begin(), 1);
    if (text[0] == '<' || text[0] == '[') {
      const size_t end = text.find_first_of("<>[]{ \n\"=", 1);
      if (end != kNowhere && text[end] == (text[0] == '<' ? '>' : ']')) size = end + 1;
    }
    atoms.push_back(text.substr(0, size));
    text.remove_prefix(size);
  }
  return atoms;
}

// In bytes.
size_t shared_atoms(string_view one, string_view other, bool at_end) {
  std::vector<string_view> left = atoms_of(one), right = atoms_of(other);
  if (at_end) {
    std::ranges::reverse(left);
    std::ranges::reverse(right);
  }
  size_t bytes = 0;
  for (size_t index = 0; index < std::min(left.size(), right.size()) && left[index] == right[index]; ++index) {
    bytes += left[index].size();
  }
  return bytes;
}

// Moves the end that the two share out of both.
std::string take_shared_end(string_view& one, string_view& other) {
  const size_t bytes = shared_atoms(one, other, /*at_end=*/true);
  const string_view shared = one.substr(one.size() - bytes);
  one.remove_suffix(bytes);
  other.remove_suffix(bytes);
  return std::string(without_outer_blanks(shared));
}

std::string marker(string_view text) { return std::string(without_outer_blanks(text)); }

// Where a call's body lies in a text.
struct Span {
  size_t begin = 0, end = 0;
};

// The object that starts at `begin`, and its end.
std::optional<std::pair<jinja::Value, size_t>> object_at(string_view text, size_t begin) try {
  Scanner scanner(text.substr(std::min(begin, text.size())));
  std::string json;
  if (!scanner.sees("{") || !scanner.copy_literal(json)) return std::nullopt;
  return std::pair(from_json(json, jinja::Origin::kTemplate, ""), text.size() - scanner.rest().size());
} catch (const Error&) {
  return std::nullopt;
}

std::optional<Span> find_object_body(string_view text, const ToolCall& call, CallFormat& format) {
  size_t begin = text.find(call.name);
  // The arguments may come before the name.
  for (int tries = 0; tries < 2 && begin > 0 && (begin = text.rfind('{', begin - 1)) != kNowhere; ++tries) {
    const auto object = object_at(text, begin);
    if (!object) continue;
    CallFormat found{.name_key = ""};
    for (const auto& [key, value] : object->first.entries()) {
      const std::string json = to_json(value).bytes();
      (json == quote_json(call.name)      ? found.name_key
       : json.find(kFirstKey) != kNowhere ? found.arguments_key
                                          : found.extra_key) = key.bytes();
    }
    if (found.name_key.empty()) continue;
    format = std::move(found);
    return Span{begin, object->second};
  }
  return std::nullopt;
}

std::optional<Span> find_tagged_body(Scanner scanner, size_t begin, size_t text_size, CallFormat& format) {
  const auto before_key = scanner.take_until(kFirstKey), before_value = scanner.take_until(kFirstValue);
  const auto between = scanner.take_until(kSecondKey);
  if (!before_key || !before_value || !between || !scanner.take_until(kSecondValue)) return std::nullopt;
  string_view name_close = *before_key, value_close = *between;
  format.body = Body::kTagged;
  format.lines_around_values = before_value->ends_with('\n') && value_close.starts_with('\n');
  format.key_open = take_shared_end(name_close, value_close);
  format.name_close = marker(name_close);
  format.key_close = marker(*before_value);
  format.value_close = marker(value_close);
  if (format.key_open.empty() || format.key_close.empty() || format.value_close.empty()) return std::nullopt;
  return scanner.take(format.value_close) ? std::optional(Span{begin, text_size - scanner.rest().size()})
                                          : std::nullopt;
}

// Sets the parts of the format that lie within a body.
std::optional<Span> find_body(string_view text, const ToolCall& call, CallFormat& format) {
  const size_t name = text.find(call.name);
  if (name == kNowhere) return std::nullopt;
  if (const std::optional<Span> body = find_object_body(text, call, format)) return body;
  size_t begin = name, next = name + call.name.size();
  if (const size_t id = text.find(call.id); id < name) {
    begin = id;
    format.id_close = marker(text.substr(0, name).substr(id + call.id.size()));
  } else if (id < text.find(kFirstKey, next)) {
    format.id_open = marker(text.substr(next, id - next));
    next = std::min(id + call.id.size(), text.size());
  }
  Scanner scanner(text.substr(next));
  if (std::string unused; scanner.take("(") && scanner.copy_keywords(unused)) {
    format.body = Body::kPython;
    return Span{begin, text.size() - scanner.rest().size()};
  }
  const size_t brace = text.find('{', next);
  const auto arguments = object_at(text, brace);
  if (!arguments) return find_tagged_body(Scanner(text.substr(next)), begin, text.size(), format);
  format.body = Body::kNamed;
  format.name_close = marker(text.substr(next, brace - next));
  return Span{begin, arguments->second};
}

// `between` is what closes one call and opens the next.
void split_markers(string_view before, string_view between, string_view after, CallFormat& format) {
  format.call_open = take_shared_end(before, between);
  const size_t closing = shared_atoms(after, between, /*at_end=*/false);
  format.call_close = marker(after.substr(0, closing));
  format.wrapper_open = marker(before);
  format.wrapper_close = marker(after.substr(closing));
  format.listed = format.wrapper_open.ends_with('[') && format.wrapper_close.starts_with(']');
  if (!format.listed) return;
  format.wrapper_open = marker(format.wrapper_open.substr(0, format.wrapper_open.size() - 1));
  format.wrapper_close = marker(format.wrapper_close.substr(1));
}

}  // namespace

std::span<const ToolCall> probe_calls() {
  static const std::string arguments =
      fmt::format(R"({{"{}": "{}", "{}": "{}"}})", kFirstKey, kFirstValue, kSecondKey, kSecondValue);
  static const ToolCall calls[] = {{"khipu_knot", arguments, "khipu0001"}, {"khipu_cord", arguments, "khipu0002"}};
  return calls;
}

string_view part_that_differs(string_view printed, string_view plain) {
  const size_t start = shared_atoms(printed, plain, /*at_end=*/false);
  printed.remove_prefix(start);
  return printed.substr(0, printed.size() - shared_atoms(printed, plain.substr(start), /*at_end=*/true));
}

std::optional<CallFormat> infer_call_format(string_view one, string_view two) {
  CallFormat format;
  const std::optional<Span> first = find_body(two, probe_calls()[0], format);
  const string_view later = first ? two.substr(first->end) : "";
  if (const std::optional<Span> second = find_body(later, probe_calls()[1], format); first && second) {
    split_markers(two.substr(0, first->begin), later.substr(0, second->begin), later.substr(second->end), format);
  } else if (const std::optional<Span> only = find_body(one, probe_calls()[0], format)) {
    format.call_open = marker(one.substr(0, only->begin));
    // What follows an object may be a token that ends the turn, and so must not be insisted on.
    (format.has_tags() ? format.call_close : format.wrapper_close) = marker(one.substr(only->end));
  } else {
    return std::nullopt;
  }
  const bool can_be_found = !format.triggers().empty() || format.body == Body::kObject || format.listed;
  const bool can_end = !format.has_tags() || !format.call_close.empty();
  return can_be_found && can_end ? std::optional(format) : std::nullopt;
}

}  // namespace khipu
