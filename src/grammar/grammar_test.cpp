// What a grammar accepts. tests/test_constraints.py checks the other direction, on a model's replies.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <random>
#include <regex>

#include "grammar/automaton.h"
#include "grammar/gbnf.h"
#include "grammar/schema.h"
#include "tokenizer/unicode.h"

namespace khipu::grammar {
namespace {

bool accepts(Automaton& automaton, std::string_view text) {
  return automaton.may_end(automaton.after_text(automaton.start(), text));
}

Automaton of_schema(std::string_view schema) { return Automaton(compile_schema(schema).grammar); }

// The same random expression in both notations.
std::pair<std::string, std::string> random_expression(std::mt19937& random, int depth) {
  if (depth == 0) {
    const std::pair<std::string, std::string> leaves[] = {
        {"\"a\"", "a"}, {"\"ab\"", "(ab)"}, {"[b-c]", "[b-c]"}, {"[^b]", "[^b]"}};
    return leaves[random() % 4];
  }
  const auto [left, left_pattern] = random_expression(random, depth - 1);
  const auto [right, right_pattern] = random_expression(random, static_cast<int>(random() % depth));
  const char* joint = random() % 2 == 0 ? "|" : "";
  const char* count = std::array{"", "", "?", "*", "+", "{2}", "{0,2}", "{2,}"}[random() % 8];
  return {fmt::format("({} {} {}){}", left, joint, right, count),
          fmt::format("({}{}{}){}", left_pattern, joint, right_pattern, count)};
}

TEST(Grammar, AcceptsWhatTheStandardLibrarysRegularExpressionsDo) {
  std::mt19937 random(7);
  for (int round = 0; round < 60; ++round) {
    const auto [gbnf, pattern] = random_expression(random, 2);
    Automaton from_gbnf(parse_gbnf("root ::= " + gbnf));
    Automaton from_schema = of_schema(fmt::format(R"({{"pattern": "^{}$"}})", pattern));
    const std::regex reference(pattern);
    for (int trial = 0; trial < 60; ++trial) {
      std::string text(random() % 6, ' ');
      for (char& letter : text) letter = "abc"[random() % 3];
      ASSERT_EQ(accepts(from_gbnf, text), std::regex_match(text, reference)) << gbnf << " on " << text;
      ASSERT_EQ(accepts(from_schema, '"' + text + '"'), std::regex_match(text, reference)) << pattern << " on " << text;
    }
  }
}

TEST(Grammar, AClassHasExactlyItsCharactersInUtf8) {
  Automaton automaton(parse_gbnf(R"(root ::= [\x70-\u0905\uD001-\U00020402])"));
  for (char32_t code = 0; code < 0x21000; ++code) {
    std::string text;
    append_character(code, text);
    const bool is_listed = (code >= 0x70 && code <= 0x905) || (code >= 0xd001 && code <= 0x20402);
    ASSERT_EQ(accepts(automaton, text), is_listed && (code < 0xd800 || code > 0xdfff)) << static_cast<int>(code);
  }
  EXPECT_FALSE(accepts(automaton, "\xc1\xb0"));  // an overlong 0x70
}

TEST(Grammar, BoundsAreThoseOfArithmetic) {
  std::mt19937 random(8);
  for (int round = 0; round < 20; ++round) {
    const int least = std::array{0, 1, 10, -100, static_cast<int>(random() % 2200) - 1100}[round % 5];
    const int most = least + 1 + static_cast<int>(random() % (round % 2 == 0 ? 12 : 1200));
    Automaton closed = of_schema(fmt::format(R"({{"type": "integer", "minimum": {}, "maximum": {}}})", least, most));
    Automaton open = of_schema(fmt::format(R"({{"exclusiveMinimum": {}, "exclusiveMaximum": {}}})", least, most));
    for (int quarters = -5000; quarters < 5000; ++quarters) {
      const double value = quarters / 4.0;
      const std::string text = fmt::format("{}", value);
      ASSERT_EQ(accepts(closed, text), quarters % 4 == 0 && value >= least && value <= most) << text;
      ASSERT_EQ(accepts(open, text), value > least && value < most) << text;
    }
  }
}

TEST(Grammar, BoundsWithDecimalsAreExact) {
  std::mt19937 random(9);
  for (int round = 0; round < 30; ++round) {
    const int first = static_cast<int>(random() % 5000) - 2500;
    const double least = first / 1000.0,
                 most = (first + 2 + static_cast<int>(random() % (round % 2 == 0 ? 90 : 2500))) / 1000.0;
    Automaton automaton = of_schema(fmt::format(R"({{"minimum": {}, "exclusiveMaximum": {}}})", least, most));
    for (int step = -3000; step < 5500; ++step) {
      const double value = step / 1000.0;
      ASSERT_EQ(accepts(automaton, fmt::format("{}", value)), value >= least && value < most) << value;
    }
  }
}

TEST(Grammar, AnySubsetOfOptionalPropertiesMayComeAndOthersCannotRepeatThem) {
  Automaton automaton =
      of_schema(R"({"properties": {"a": {"const": 1}, "ab": {"const": 2}}, "additionalProperties": {"const": 3}})");
  for (const char* text :
       {"{}", R"({"a":1})", R"({ "ab": 2 })", "{\n  \"a\": 1,\n  \"ab\": 2,\n  \"abc\": 3\n}", R"({"":3,"b":3})"}) {
    EXPECT_TRUE(accepts(automaton, text)) << text;
  }
  for (const char* text :
       {R"({"a":3})", R"({"ab":3})", R"({"\u0061":3})", R"({"a":1,})", R"({,"ab":2})", R"({"b":1})"}) {
    EXPECT_FALSE(accepts(automaton, text)) << text;
  }
}

TEST(Grammar, ALongBoundIsCountedAlsoAcrossATrimming) {
  constexpr int kLength = 40'000;
  const Grammar grammar =
      compile_schema(fmt::format(R"({{"items": {{"minLength": {0}, "maxLength": {0}}}}})", kLength)).grammar;
  EXPECT_LT(grammar.expressions.size(), 1000);
  Automaton automaton(grammar);
  Automaton::State state = automaton.after_text(automaton.start(), "[\"");
  bool was_trimmed = false;
  for (int length = 0; length < kLength; ++length) {
    ASSERT_EQ(automaton.after_byte(state, '"'), Automaton::kDead);
    state = automaton.after_byte(state, 'a');
    was_trimmed |= automaton.has_grown();
    if (automaton.has_grown()) state = automaton.trim(state);
  }
  EXPECT_TRUE(was_trimmed);
  EXPECT_EQ(automaton.after_byte(state, 'a'), Automaton::kDead);
  EXPECT_TRUE(automaton.may_end(automaton.after_text(state, "\"]")));
}

TEST(Grammar, RightRecursionDoesNotGrowAndTokensMayBeExcluded) {
  Automaton automaton(parse_gbnf("root ::= \"a\" root | !<[5]>* <[5]>"));
  const Automaton::State start = automaton.start();
  EXPECT_EQ(automaton.after_text(start, "aaa"), start);
  const Automaton::State inside = automaton.after_token(start, 4, "x");
  EXPECT_FALSE(automaton.may_end(inside));
  EXPECT_EQ(automaton.after_token(automaton.after_token(inside, 5, ""), 4, "x"), Automaton::kDead);
  EXPECT_TRUE(automaton.may_end(automaton.after_token(inside, 5, "")));
}

}  // namespace
}  // namespace khipu::grammar
