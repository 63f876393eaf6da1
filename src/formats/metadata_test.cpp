#include "formats/metadata.h"

#include <gmock/gmock.h>

#include "formats/printable.h"
#include "formats/refusal_test.h"

namespace khipu {
namespace {

using testing::HasSubstr;

TEST(Metadata, ConvertsNumbersThatFit) {
  Metadata metadata;
  metadata.set("narrow", int8_t{-5});
  metadata.set("wide", uint64_t{7});
  metadata.set("list", std::vector<uint16_t>{1, 65535});
  EXPECT_EQ(metadata.get<int64_t>("narrow"), -5);
  EXPECT_EQ(metadata.get<float>("narrow"), -5.0F);
  EXPECT_EQ(metadata.get<uint8_t>("wide"), 7);
  EXPECT_EQ(metadata.get_array<int32_t>("list"), (std::vector{1, 65535}));
  EXPECT_EQ(metadata.get_or("absent", 3), 3);
  EXPECT_EQ(metadata.find<int>("absent"), std::nullopt);
}

TEST(Metadata, AMismatchNamesTheSourceTheKeyAndBothTypes) {
  Metadata metadata("m.gguf");
  metadata.set("layers", "two");
  metadata.set("negative", -1);
  metadata.set("vast", 1e300);
  metadata.set("list", std::vector<int64_t>{1, int64_t{1} << 40});
  EXPECT_THAT(refusal([&] { metadata.get_or<uint8_t>("layers", 1); }),
              HasSubstr(R"(m.gguf: the key layers should be an integer from 0 to 255, but is "two" (string))"));
  EXPECT_THAT(refusal([&] { metadata.get<uint64_t>("negative"); }), HasSubstr("but is -1 (i32)"));
  EXPECT_THAT(refusal([&] { metadata.get<bool>("negative"); }), HasSubstr("should be a bool"));
  EXPECT_THAT(refusal([&] { metadata.get<float>("vast"); }), HasSubstr("but is 1e+300 (f64)"));
  EXPECT_THAT(refusal([&] { metadata.get<int64_t>("vast"); }), HasSubstr("should be an integer"));
  EXPECT_THAT(refusal([&] { metadata.get<int64_t>("list"); }), HasSubstr("(array of 2 i64)"));
  EXPECT_THAT(refusal([&] { metadata.get_array<int32_t>("list"); }), HasSubstr("whose item 1 is an integer"));
  EXPECT_THAT(refusal([&] { metadata.get_array<int32_t>("negative"); }), HasSubstr("should be an array"));
  EXPECT_THAT(refusal([&] { metadata.get<int32_t>("absent"); }), HasSubstr("m.gguf: the key absent is missing"));
}

TEST(Metadata, KeepsItsOrderThroughChanges) {
  Metadata metadata;
  for (const char* key : {"d", "c", "b", "a"}) metadata.set(key, key);
  metadata.erase("c");
  metadata.erase("never set");
  metadata.set("b", true);
  std::string listing;
  for (const auto& [key, value] : metadata.entries()) listing += key + "=" + value.text() + " ";
  EXPECT_EQ(listing, R"(d="d" b=true a="a" )");
  EXPECT_EQ(metadata.get<std::string>("a"), "a");
}

TEST(Metadata, CopiesShareTheirText) {
  auto original = std::make_unique<Metadata>();
  const std::vector<std::string> tokens = {"", std::string("a\0b", 3), "模型"};
  original->set("tokens", tokens);
  const auto views = original->get_array<std::string_view>("tokens");
  const Metadata copy = *original;
  original.reset();
  EXPECT_EQ(copy.get_array<std::string>("tokens"), tokens);
  EXPECT_EQ(static_cast<const void*>(copy.get_array<std::string_view>("tokens")[2].data()), views[2].data());
}

TEST(Metadata, ShowsValuesBriefly) {
  EXPECT_EQ(MetadataValue(1e-5F).text(), "1e-05");
  EXPECT_EQ(MetadataValue(std::vector{true, false}).text(), "[true, false]");
  EXPECT_EQ(MetadataValue(std::vector<int32_t>(1000, 12)).text(10), "[12, 12, 12, ...]");
}

TEST(Printable, EscapesWhatCouldSteerATerminal) {
  EXPECT_EQ(printable("Ġ模型 😀"), "Ġ模型 😀");
  EXPECT_EQ(printable("a\x1b[2J\r\n\x7f"), R"(a\x1b[2J\x0d\n\x7f)");
  EXPECT_EQ(printable("\xc2\x9b|\x9b"), R"(\xc2\x9b|\x9b)");                  // CSI, in UTF-8 and bare
  EXPECT_EQ(printable("\xc0\x9b|\xed\xa0\x80"), R"(\xc0\x9b|\xed\xa0\x80)");  // overlong, and a surrogate
  EXPECT_EQ(printable("\xe2\x80\xae|\xe2\x80"), R"(\xe2\x80\xae|\xe2\x80)");  // right-to-left, and cut short
  EXPECT_EQ(printable("模型模型", 4), "模型...");
}

}  // namespace
}  // namespace khipu
