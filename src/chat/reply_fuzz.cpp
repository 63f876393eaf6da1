// The first two bytes choose a format and a size of piece, and the rest is a reply. In it, a byte from 0x80 on stands
// for one of the format's markers. Its parts must not depend on where it is cut, and whole calls must be JSON.
#include <cstdlib>

#include "base/error.h"
#include "chat/reply_parser.h"
#include "jinja/json.h"

using namespace khipu;

namespace {

std::vector<ReplyFormat> make_formats() {
  using enum CallFormat::Body;
  std::vector<ReplyFormat> formats;
  for (const char* signs : {"<|channel|>", "<|tool_call><|channel>thought", "｜DSML｜<think>", "]<]minimax[>[",
                            "<|tool_calls_section_begin|>", "<function=<parameter=<think>", "<arg_key>",
                            "<|tool_call_start|>", "<tool_call><think>", "<|tool_call|><|START_TEXT|>"}) {
    formats.push_back(recognise_reply_format(signs));
    formats.back().calls = recognise_call_format(signs);
  }
  formats.push_back({.calls = CallFormat()});
  formats.push_back({.calls = CallFormat{.body = kNamed, .call_open = "<c>", .name_close = "<a>", .id_open = "<i>"}});
  formats.push_back({.calls = CallFormat{kTagged, "", "", "<c>", "</c>", "", "<k>", "=", "</k>", "", "", false, true}});
  const char* tools = R"([{"function": {"name": "f", "parameters": {"properties": {
      "s": {"type": "string"}, "n": {"type": ["integer", "string"]}, "a": {"type": "array"}}}}}])";
  for (ReplyFormat& format : formats) format.tools = from_json(tools, jinja::Origin::kCaller, "");
  return formats;
}

std::string parsed(const ReplyFormat& format, std::string_view reply, size_t step) {
  ReplyParser parser(format, ReplyPhase::kOpening);
  std::vector<ReplyPart> joined;
  const auto add = [&](const std::vector<ReplyPart>& parts) {
    for (const ReplyPart& part : parts) {
      if (joined.empty() || !part.continues(joined.back())) {
        joined.push_back(part);
      } else {
        joined.back().text += part.text;
        joined.back().is_whole = part.is_whole;
      }
    }
  };
  for (size_t at = 0; at < reply.size(); at += step) add(parser.push(reply.substr(at, step)));
  add(parser.finish());
  std::string shown;
  for (const ReplyPart& part : joined) {
    if (part.is_whole) from_json(part.text, jinja::Origin::kCaller, "a whole call");
    shown += fmt::format("\n{} {} {} {} {}: {}", static_cast<int>(part.kind), part.name, part.id, part.index,
                         part.is_whole, part.text);
  }
  return shown;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const std::vector<ReplyFormat> formats = make_formats();
  if (size < 2) return 0;
  const ReplyFormat& format = formats[data[0] % formats.size()];
  std::vector<std::string_view> markers = format.markers();
  std::erase(markers, "");
  markers.insert(markers.end(), {R"({"name": "f")", R"("arguments":)", "<![CDATA[", "é"});
  std::string reply;
  for (size_t at = 2; at < size; ++at) {
    data[at] < 0x80 ? reply += static_cast<char>(data[at]) : reply += markers[data[at] % markers.size()];
  }
  if (parsed(format, reply, reply.size() + 1) != parsed(format, reply, 1 + data[1] % 8)) std::abort();
  return 0;
}
