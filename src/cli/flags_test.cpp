#include "cli/flags.h"

#include <gmock/gmock.h>

#include <cstdlib>

namespace khipu {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

struct Parsed {
  int layers = 3;
  int tokens = 7;
  float temperature = 0.8F;
  std::string prompt = "unset";
  std::string attention;
  bool mapped = true;
  std::vector<std::string> stops = {"default"};
  std::string first;
  std::vector<std::string> rest;
};

Parsed parse(const std::vector<const char*>& words) {
  Parsed parsed;
  Flags flags("test", "A test", words);
  flags.add({"-ngl,--gpu-layers", "N", "layers", "LLAMA_ARG_TEST_LAYERS"}, parsed.layers, 0, 99);
  flags.add({"-n", "N", "tokens"}, parsed.tokens);
  flags.add({"--temp", "N", "temperature"}, parsed.temperature);
  flags.add({"-p,--prompt", "TEXT", "prompt"}, parsed.prompt);
  flags.add({.names = "-fa", .value = "MODE", .bare_value = "on"}, parsed.attention);
  flags.add({"--mmap,!-no-mm,!--no-mmap", "", "map", "LLAMA_ARG_TEST_MMAP"}, parsed.mapped);
  flags.add({"-r", "TEXT", "stop"}, parsed.stops);
  flags.add({"FIRST", "TEXT", "first"}, parsed.first);
  flags.add({"REST", "TEXT", "rest"}, parsed.rest);
  flags.parse();
  return parsed;
}

void expect_refused(const std::vector<const char*>& words, const std::string& message) {
  EXPECT_THAT([&] { parse(words); }, ThrowsMessage<Error>(HasSubstr(message)));
}

class Variable {
 public:
  Variable(const char* name, const char* value) : name_(name) { setenv(name, value, 1); }
  ~Variable() { unsetenv(name_); }

 private:
  const char* name_;
};

TEST(Flags, TakesEverySpelling) {
  EXPECT_EQ(parse({}).layers, 3);
  EXPECT_EQ(parse({"-ngl", "5"}).layers, 5);
  EXPECT_EQ(parse({"--gpu-layers=5"}).layers, 5);
  EXPECT_EQ(parse({"--gpu_layers", "5"}).layers, 5);
  EXPECT_EQ(parse({"-ngl", "5"}).tokens, 7);
}

TEST(Flags, LeavesValuesAlone) {
  for (const char* value : {"-ngl", "--help", "--", "", "a_b=c", "[a,b]", "%%", "{}", "++", " "}) {
    EXPECT_EQ(parse({"-p", value}).prompt, value);
    EXPECT_THAT(parse({"-r", value}).stops, ElementsAre(value));
    EXPECT_THAT(parse({"--", "first", value, "x"}).rest, ElementsAre(value, "x"));
  }
  EXPECT_EQ(parse({"--prompt=a_b=c"}).prompt, "a_b=c");
  EXPECT_EQ(parse({"--prompt=", "word"}).prompt, "");
  EXPECT_EQ(parse({"-n", "-1"}).tokens, -1);
  EXPECT_EQ(parse({"--temp", "-.5"}).temperature, -0.5F);
}

TEST(Flags, LastRepeatWinsAndListsCollect) {
  EXPECT_EQ(parse({"-n", "1", "-n", "2"}).tokens, 2);
  EXPECT_FALSE(parse({"--mmap", "-no-mm"}).mapped);
  EXPECT_TRUE(parse({"--no_mmap", "--mmap"}).mapped);
  EXPECT_THAT(parse({}).stops, ElementsAre("default"));
  EXPECT_THAT(parse({"-r", "a", "-n", "1", "-r", "b"}).stops, ElementsAre("a", "b"));
}

TEST(Flags, PositionalsMixWithFlags) {
  const Parsed parsed = parse({"a", "--mmap", "b", "-n", "1", "-2", "--", "-ngl"});
  EXPECT_EQ(parsed.first, "a");
  EXPECT_THAT(parsed.rest, ElementsAre("b", "-2", "-ngl"));
}

TEST(Flags, ValueMayBeOptional) {
  EXPECT_EQ(parse({"-fa"}).attention, "on");
  EXPECT_EQ(parse({"-fa", "-n", "1"}).attention, "on");
  EXPECT_EQ(parse({"-fa", "off"}).attention, "off");
}

TEST(Flags, ErrorsNameTheFlagAsTyped) {
  expect_refused({"-ngl", "5x"}, "-ngl: expected a whole number, found \"5x\"");
  expect_refused({"--gpu-layers", "100"}, "--gpu-layers: expected at most 99");
  expect_refused({"-n", "99999999999"}, "out of range");
  expect_refused({"--temp", "nan"}, "--temp: expected a number");
  expect_refused({"-ngl"}, "-ngl needs a value");
  expect_refused({"-ncmoe", "1"}, "unknown flag -ncmoe");
}

TEST(Flags, FlagBeatsVariable) {
  const Variable layers("LLAMA_ARG_TEST_LAYERS", "many");
  EXPECT_EQ(parse({"-ngl", "1"}).layers, 1);
  expect_refused({}, "LLAMA_ARG_TEST_LAYERS: expected a whole number");
}

TEST(Flags, SwitchesReadVariablesAndTheirTwins) {
  {
    const Variable mapped("LLAMA_ARG_TEST_MMAP", "disabled");
    EXPECT_FALSE(parse({}).mapped);
  }
  const Variable unmapped("LLAMA_ARG_NO_TEST_MMAP", "1");
  EXPECT_FALSE(parse({}).mapped);
  EXPECT_TRUE(parse({"--mmap"}).mapped);
}

}  // namespace
}  // namespace khipu
