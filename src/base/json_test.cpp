#include "base/json.h"

#include <gmock/gmock.h>

#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace khipu {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string refusal(std::string_view text, const JsonLimits& limits = {}) try {
  return "accepted " + parse_json(text, "some.json", limits).dump();
} catch (const Error& error) {
  return error.what();
}

TEST(Json, KeepsOrderAndTypes) {
  const std::string text = R"({"z":[1,-2,0.5,true,null,"é"],"a":{},"m":[[]],"big":18446744073709551615})";
  EXPECT_EQ(parse_json(text, "").dump(), text);
}

TEST(Json, ARepeatedKeyIsAsInPython) { EXPECT_EQ(parse_json(R"({"a":1,"b":2,"a":3})", "").dump(), R"({"a":3,"b":2})"); }

TEST(Json, EscapesAsTheLibraryDoes) {
  for (char letter = 0; letter < 0x7f; ++letter) {
    const std::string plain(1, letter), escape = json_escape(letter);
    EXPECT_EQ('"' + (escape.empty() ? plain : escape) + '"', Json(plain).dump());
  }
  EXPECT_EQ(json_escape('\'', '\''), "\\'");
  EXPECT_EQ(json_escape('"', '\''), "");
}

TEST(Json, ReadsWhatWindowsSaves) {
  EXPECT_EQ(parse_json("\xef\xbb\xbf{\r\n\"a\": 1\r\n}\r\n", "").dump(), R"({"a":1})");
}

TEST(Json, AFileMayHoldWhatPythonWrites) {
  const std::string path = testing::TempDir() + "khipu_python_words.json";
  std::ofstream(path) << R"({"NaN \" null\\": [null, Infinity, -Infinity, -1, NaN, null, "Infinity"]})";
  const Json items = read_json(path).at("NaN \" null\\");
  std::filesystem::remove(path);
  EXPECT_EQ(items[1], INFINITY);
  EXPECT_EQ(items[2], -INFINITY);
  EXPECT_TRUE(std::isnan(items[4].get<double>()));
  EXPECT_TRUE(items[0].is_null() && items[3] == -1 && items[5].is_null() && items[6] == "Infinity");
  EXPECT_THAT(refusal("[NaN]"), HasSubstr("not valid"));
}

// With a search for each key, this would take minutes.
TEST(Json, ReadsAVocabulary) {
  std::string text = "{";
  for (int id = 0; id < 256'000; ++id) text += fmt::format("\"token {:06}\":{},", id, id);
  text.back() = '}';
  const Json vocabulary = parse_json(text, "");
  EXPECT_EQ(vocabulary.size(), 256'000);
  EXPECT_EQ(vocabulary.back(), 255'999);
}

TEST(Json, AnErrorNamesTheSourceAndThePlace) {
  EXPECT_THAT(refusal("{\n\"a\": 1,\n}"), AllOf(HasSubstr("some.json is not valid JSON"), HasSubstr("line 3")));
  for (const char* text : {"", "{} x", "\"\xff\"", "1e999", "[1"}) EXPECT_THAT(refusal(text), HasSubstr("not valid"));
  EXPECT_LT(refusal("\"" + std::string(100'000, 'x')).size(), 300);
}

TEST(Json, KeepsToItsLimits) {
  EXPECT_THAT(refusal(std::string(1'000'000, '[')), HasSubstr("limit of 128 levels"));
  EXPECT_EQ(refusal("[[1]]", {.bytes = 5, .values = 3, .depth = 2}), "accepted [[1]]");
  EXPECT_THAT(refusal("[[1]]", {.depth = 1}), HasSubstr("limit of 1 levels"));
  EXPECT_THAT(refusal("[[1]]", {.values = 2}), HasSubstr("limit of 2 JSON values"));
  EXPECT_THAT(refusal("[[1]]", {.bytes = 4}), HasSubstr("limit of 4 B"));
}

}  // namespace
}  // namespace khipu
