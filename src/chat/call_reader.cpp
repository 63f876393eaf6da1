#include "chat/call_reader.h"

#include "base/json.h"
#include "chat/argument_types.h"
#include "chat/scanner.h"

namespace khipu {
namespace {

using Body = CallFormat::Body;

constexpr int kMaxTagDepth = 100;

class CallReader {
 public:
  CallReader(std::string_view text, const CallFormat& format, const jinja::Value& tools)
      : text_(text), scanner_(text, format.quote), format_(format), tools_(tools) {}

  CallsRead read() && {
    scanner_.take(format_.wrapper_open);
    if (format_.listed) scanner_.take("[");
    while (take_call()) take_closer(format_.listed ? "," : ";");
    if (!read_.calls.empty() && read_.calls.back().is_whole) {
      if (format_.listed) take_closer("]");
      take_closer(format_.wrapper_close);
    }
    read_.is_starved = scanner_.is_starved();
    return std::move(read_);
  }

 private:
  void mark() { read_.bytes = text_.size() - scanner_.rest().size(); }

  bool take_closer(std::string_view marker) {
    const bool is_there = scanner_.take(marker);
    if (is_there) mark();
    return is_there;
  }

  // A failure leaves the scanner at the start of the call, unless that is starved or the call counts.
  bool take_call() {
    const Scanner start = scanner_;
    call_ = {};
    has_begun_ = false;
    const bool is_closed = scanner_.take(format_.call_open) && (format_.body == Body::kObject ? object() : named());
    const bool counts = is_closed || (has_begun_ && !call_.arguments.empty());
    if (counts) {
      call_.is_whole |= is_closed;
      read_.calls.push_back(std::move(call_));
      mark();
      if (!is_closed && scanner_.is_starved()) read_.bytes = text_.size();
    } else if (!scanner_.is_starved()) {
      scanner_ = start;
    }
    return is_closed && (format_.has_tags() || take_closer(format_.call_close));
  }

  bool is_known() const { return !find_function(tools_, call_.name).is_absent(); }

  bool object_arguments() {
    if (const std::optional<std::string> quoted = scanner_.take_string()) {
      Scanner inner(*quoted);
      return inner.sees("{") && inner.copy_literal(call_.arguments);
    }
    // A call that is still to get its id cannot be passed on.
    has_begun_ = is_known() && format_.extra_key != "id";
    const bool is_whole = scanner_.sees("{") && scanner_.copy_literal(call_.arguments);
    call_.is_whole = is_whole && has_begun_;
    return is_whole;
  }

  bool object_member(const std::string& key) {
    if (call_.arguments.empty() && (key == format_.arguments_key || key == "arguments" || key == "parameters")) {
      return object_arguments();
    }
    std::string* const kept = has_begun_                ? nullptr
                              : key == format_.name_key ? &call_.name
                              : key == "id"             ? &call_.id
                                                        : nullptr;
    if (std::string unused; kept == nullptr) return scanner_.copy_literal(unused);
    const std::optional<std::string> value = scanner_.take_string();
    *kept = value.value_or("");
    return value.has_value();
  }

  bool object() {
    if (!scanner_.take("{")) return false;
    while (!scanner_.take("}")) {
      const std::optional<std::string> key = scanner_.take_string();
      if (!key || !scanner_.take(":") || !object_member(*key)) return false;
      // With no marker, it may be an answer in JSON.
      if (*key == format_.name_key && format_.triggers().empty() && !is_known()) return false;
      if (!scanner_.take(",") && !scanner_.sees("}")) return false;
    }
    if (call_.arguments.empty()) call_.arguments = "{}";
    return !call_.name.empty();
  }

  bool name_and_id() {
    if (!format_.id_close.empty()) {
      call_.id = scanner_.take_name();
      if (!scanner_.take(format_.id_close)) return false;
    }
    call_.name = scanner_.take_name(":");
    if (format_.name_is_id) {
      call_.id = call_.name;
      call_.name = call_.name.substr(0, call_.name.rfind(':'));
      if (call_.name.starts_with("functions.")) call_.name.erase(0, call_.name.find('.') + 1);
    }
    if (!format_.id_open.empty() && scanner_.take(format_.id_open)) call_.id = scanner_.take_name();
    return !call_.name.empty() && scanner_.take(format_.name_close);
  }

  bool named() {
    if (!name_and_id()) return false;
    has_begun_ = is_known();
    if (!has_begun_ && format_.triggers().empty()) return false;
    if (format_.body == Body::kPython) return scanner_.take("(") && scanner_.copy_keywords(call_.arguments);
    if (format_.body == Body::kNamed) return scanner_.sees("{") && scanner_.copy_literal(call_.arguments);
    if (!scanner_.sees(format_.key_open) && !scanner_.sees(format_.call_close)) return false;
    const ArgumentTypes types(find_function(tools_, call_.name).field("parameters"));
    // Only its closing marker shows that a tagged call has all its arguments.
    call_.arguments = '{';
    if (!(format_.body == Body::kTagged ? tagged(types) : nested_tags(types, false, 0))) return false;
    if (!scanner_.take(format_.call_close)) return false;
    call_.arguments += '}';
    return true;
  }

  bool bare_value(const ArgumentTypes& types, bool is_text, std::string_view close) {
    const std::string_view line = format_.lines_around_values ? "\n" : "";
    scanner_.take_at_once(line);
    if (format_.cdata && scanner_.take_at_once("<![CDATA[")) {
      return scanner_.copy_text("]]>", call_.arguments) && scanner_.take(close);
    }
    if (is_text || types.is_only_text()) return scanner_.copy_text(close, call_.arguments, line);
    if (!types.names("string") && (types.names("array") || types.names("object"))) {
      // The strings within it may spell the closing marker.
      Scanner literal = scanner_;
      std::string json;
      const bool is_whole = literal.copy_literal(json) && literal.take(close);
      if (is_whole) call_.arguments += json;
      if (is_whole || literal.is_starved()) {
        scanner_ = literal;
        return is_whole;
      }
    }
    std::optional<std::string_view> text = scanner_.take_until(close);
    if (!text) return false;
    if (text->ends_with(line)) text->remove_suffix(line.size());
    call_.arguments += types.json_of(*text);
    return true;
  }

  bool tagged(const ArgumentTypes& types) {
    for (const char* separator = ""; scanner_.take(format_.key_open); separator = ", ") {
      const std::optional<std::string_view> key = scanner_.take_until(format_.key_close);
      const bool is_text = format_.text_open != format_.value_open && scanner_.take(format_.text_open);
      if (!key || (!is_text && !scanner_.take(format_.value_open))) return false;
      call_.arguments += separator + quote_json(*key) + ": ";
      if (!bare_value(types.of_property(*key), is_text, format_.value_close)) return false;
    }
    return true;
  }

  bool sees_nested_tag() { return !scanner_.sees(format_.key_open + "</") && scanner_.sees(format_.key_open + "<"); }

  bool nested_tags(const ArgumentTypes& types, bool are_items, int depth) {
    for (const char* separator = ""; sees_nested_tag(); separator = ", ") {
      scanner_.take(format_.key_open + "<");
      const std::optional<std::string_view> key = scanner_.take_until(">");
      if (!key) return false;
      call_.arguments += separator + (are_items ? "" : quote_json(*key) + ": ");
      if (!nested_value(are_items ? types.of_items() : types.of_property(*key), depth + 1)) return false;
      if (!scanner_.take_until(">")) return false;
    }
    return true;
  }

  // Up to the name in its closing tag.
  bool nested_value(const ArgumentTypes& types, int depth) {
    const std::string close = format_.key_open + "</";
    const bool is_container = types.names("array") || types.names("object");
    if (types.is_only_text() || !(sees_nested_tag() || (is_container && scanner_.sees(close)))) {
      return bare_value(types, false, close);
    }
    const bool may_be_list = types.names("array") || !types.names("object");
    const bool is_list = may_be_list && (scanner_.sees(close) || scanner_.sees(format_.key_open + "<item>"));
    if (scanner_.is_starved() || depth > kMaxTagDepth) return false;
    call_.arguments += is_list ? '[' : '{';
    if (!nested_tags(types, is_list, depth) || !scanner_.take(close)) return false;
    call_.arguments += is_list ? ']' : '}';
    return true;
  }

  const std::string_view text_;
  Scanner scanner_;
  const CallFormat& format_;
  const jinja::Value& tools_;
  CallsRead read_;
  ToolCall call_;
  bool has_begun_ = false;  // the present call counts from its first byte of arguments, whatever follows
};

}  // namespace

CallsRead read_calls(std::string_view text, const CallFormat& format, const jinja::Value& tools) {
  return CallReader(text, format, tools).read();
}

}  // namespace khipu
