#include "chat/reply_parser.h"

#include <gtest/gtest.h>

#include "jinja/json.h"

namespace khipu {
namespace {

constexpr const char* kTools = R"([{"function": {"name": "f", "parameters": {"properties": {
    "zip": {"$ref": "#/$defs/code"}, "n": {"anyOf": [{"type": "integer"}, {"type": "null"}]}, "all": {"type": "array"}},
    "$defs": {"code": {"type": "string"}}}}}])";

ReplyFormat format_of(std::string_view template_text, std::optional<CallFormat> calls = {}) {
  ReplyFormat format = recognise_reply_format(template_text);
  format.calls = calls ? std::move(calls) : recognise_call_format(template_text);
  format.tools = from_json(kTools, jinja::Origin::kCaller, "");
  return format;
}

// "R(reasoning)A(answer)name#id(arguments)", from pieces of `step` bytes.
std::string parsed(const ReplyFormat& format, std::string_view reply, size_t step) {
  ReplyParser parser(format, ReplyPhase::kOpening);
  std::string shown;
  ReplyPart last;
  const auto show = [&](const std::vector<ReplyPart>& parts) {
    for (const ReplyPart& part : parts) {
      const bool is_call = part.kind == ReplyPart::Kind::kCall;
      const std::string label = is_call ? part.name + "#" + part.id : part.kind == ReplyPart::Kind::kAnswer ? "A" : "R";
      if (shown.empty() || !part.continues(last)) shown += label + "()";
      shown.insert(shown.size() - 1, part.text);
      last = part;
    }
  };
  for (size_t at = 0; at < reply.size(); at += step) show(parser.push(reply.substr(at, step)));
  show(parser.finish());
  return shown + (last.kind == ReplyPart::Kind::kCall && !last.is_whole ? " cut" : "");
}

void expect_parts(const ReplyFormat& format, std::string_view reply, std::string_view expected) {
  for (size_t step = 1; step <= reply.size(); ++step) ASSERT_EQ(parsed(format, reply, step), expected) << step;
}

void expect_parts(std::string_view template_text, std::string_view reply, std::string_view expected) {
  expect_parts(format_of(template_text), reply, expected);
}

// The spellings are those of the publishers' templates.
TEST(ReplyParser, ReadsEachKindOfCallWhereverItIsCut) {
  const std::string arguments = R"(({"zip": "12", "n": 3, "all": [true, "é"]}))";
  const std::string json = arguments.substr(1, arguments.size() - 2);
  expect_parts("<think><tool_call>",
               "<think>\nso\n</think>\n\nOK.\n<tool_call>\n{\"arguments\": " + json +
                   ", \"name\": \"f\"}\n</tool_call>\n<tool_call>{\"name\": \"g\"}",
               "R(so)A(OK.)f#" + arguments + "g#({})");
  expect_parts("<function=<parameter=",
               "<function=f>\n<parameter=zip>\n12\n</parameter>\n<parameter=n>\n3\n</"
               "parameter>\n<parameter=all>\n[True, 'é']\n</parameter>\n</function>\n</tool_call>",
               "f#" + arguments);
  expect_parts("<arg_key>",
               "<tool_call>f\n<arg_key>zip</arg_key>\n<arg_value>true</arg_value><arg_key>n</arg_key><arg_value>null</"
               "arg_value></tool_call>",
               R"(f#({"zip": "true", "n": null}))");
  expect_parts("<|tool_call>", "<|tool_call>call:f{zip:<|\"|>12<|\"|>,n:3,all:[true,<|\"|>é<|\"|>]}<tool_call|>",
               "f#" + arguments);
  expect_parts("<|tool_call_start|>",
               "<|tool_call_start|>[f(zip='12', n=3, all=[True, 'é']), g()]<|tool_call_end|>Done.",
               "f#" + arguments + "g#({})A(Done.)");
  const CallFormat named = {
      .body = CallFormat::Body::kNamed, .call_open = "[TOOL_CALLS]", .name_close = "[ARGS]", .id_open = "[CALL_ID]"};
  expect_parts(format_of("", named), "[TOOL_CALLS]f[CALL_ID]abcdefghi[ARGS]" + json, "f#abcdefghi" + arguments);
  expect_parts("<|tool_calls_section_begin|>",
               "<|tool_calls_section_begin|><|tool_call_begin|>functions.f:7<|tool_call_argument_begin|>" + json +
                   "<|tool_call_end|><|tool_calls_section_end|>",
               "f#functions.f:7" + arguments);
  expect_parts(format_of("", CallFormat()), R"({"name": "f", "parameters": )" + json + "}", "f#" + arguments);
  expect_parts("<|channel|>",
               "<|channel|>analysis<|message|>so<|end|><|start|>assistant<|channel|>commentary<|message|>OK.<|end|><|"
               "start|>assistant<|channel|>commentary to=functions.f <|constrain|>json<|message|>" +
                   json,
               "R(so)A(OK.)f#" + arguments);
}

TEST(ReplyParser, WhatOnlyLooksLikeACallIsText) {
  for (const std::string reply : {"a <tool_call> b", "<tool_call>{\"name\": \"g\", \"arguments\": {\"zip\": \"1",
                                  "a <tool_", "<tool_call>{\"name\": 1}</tool_call> \n"}) {
    expect_parts("<tool_call>", reply, "A(" + reply + ")");
  }
  expect_parts("<function=<parameter=", "Write <function=f> first.", "A(Write <function=f> first.)");
  expect_parts(format_of("", CallFormat()), R"({"name": "Ines"})", R"(A({"name": "Ines"}))");
  const std::string deep = "<tool_call>" + std::string(100'000, '[');
  EXPECT_EQ(parsed(format_of("<tool_call>"), deep, 7), "A(" + deep + ")");
}

TEST(ReplyParser, ArgumentsArePassedOnAsTheyCome) {
  ReplyParser parser(format_of("<function=<parameter="), ReplyPhase::kAnswer);
  const std::vector<ReplyPart> first = parser.push("<tool_call>\n<function=f>\n<parameter=zip>\nsay \"a\n</para");
  ASSERT_EQ(first.size(), 1);
  EXPECT_EQ(first[0].name + first[0].text, R"(f{"zip": "say \"a)");
  const std::vector<ReplyPart> second = parser.push("graph>b\n</parameter>\n</function>");
  ASSERT_EQ(second.size(), 1);
  EXPECT_EQ(second[0].name + second[0].text, R"(\n</paragraph>b"})");
  EXPECT_TRUE(second[0].is_whole && !first[0].is_whole);
}

TEST(ReplyParser, ACallThatIsCutShortStaysUnfinished) {
  expect_parts("<tool_call>", R"(<tool_call>{"name": "f", "arguments": {"zip": "1\u00)", R"(f#({"zip": "1) cut)");
  expect_parts("<function=<parameter=", "<function=f><parameter=n>1</parameter>", R"(f#({"n": 1) cut)");
}

TEST(ReplyParser, AListMaySpellTheMarkerThatClosesIt) {
  expect_parts("<function=<parameter=", R"(<function=f><parameter=all>["</parameter>"]</parameter></function>)",
               R"(f#({"all": ["</parameter>"]}))");
}

TEST(ReplyParser, PythonsEscapesBecomeJsons) {
  expect_parts("<|tool_call_start|>", R"(<|tool_call_start|>[f(zip='\xe9\'"\d', n=None,)])",
               R"(f#({"zip": "\u00e9'\"\\d", "n": null}))");
}

TEST(ReplyParser, ACallEndsTheReasoningUnlessThatGoesOn) {
  expect_parts("<think><tool_call>", "<think>so <tool_call>{\"name\": \"f\"}</tool_call>", "R(so)f#({})");
  const std::string broken = R"(so <tool_call>{"name": "f", "arguments": {"zip": ?)";
  expect_parts("<think><tool_call>", "<think>" + broken, "R(" + broken + ")");
  expect_parts("<think><tool_call>", "<think>so <tool_call>{\"name\": \"f\"}</tool_call>?</think>No.",
               "R(so <tool_call>{\"name\": \"f\"}</tool_call>?)A(No.)");
}

}  // namespace
}  // namespace khipu
