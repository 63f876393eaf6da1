#include "hub/choice.h"

#include <gmock/gmock.h>

#include "base/error.h"

namespace khipu {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Choice choose(const std::vector<std::string>& paths, const std::string& quant = "", const std::string& file = "") {
  Listing listing;
  for (const std::string& path : paths) listing.files.push_back({path});
  return choose_model(listing, {.repository = "a/b", .quant = quant, .file = file});
}

void expect_refused(const std::vector<std::string>& paths, const std::string& quant, const std::string& message) {
  EXPECT_THAT([&] { choose(paths, quant); }, ThrowsMessage<Error>(HasSubstr(message)));
}

TEST(Choice, PrefersQ4KMThenQ8ThenTheFirst) {
  EXPECT_EQ(choose({"m-F16.gguf", "m-Q8_0.gguf", "m.q4_k_m.gguf"}).model, "m.q4_k_m.gguf");
  EXPECT_EQ(choose({"m-F16.gguf", "m-Q8_0.gguf"}).model, "m-Q8_0.gguf");
  EXPECT_EQ(choose({"README.md", "m-F16.gguf", "m-Q2_K.gguf", "model.safetensors"}).model, "m-F16.gguf");
}

TEST(Choice, QuantEndsAtADotOrADash) {
  EXPECT_EQ(choose({"m-Q2_K_L.gguf", "m-Q2_K.gguf"}, "q2_k").model, "m-Q2_K.gguf");
  EXPECT_EQ(choose({"m-Q4_K_M.gguf", "m-UD-Q4_K_XL.gguf"}, "Q4_K_XL").model, "m-UD-Q4_K_XL.gguf");
  EXPECT_EQ(choose({"m-BF16.gguf", "m-F16.gguf"}, "F16").model, "m-F16.gguf");
  EXPECT_EQ(choose({"m-BF16.gguf", "f16.gguf"}, "F16").model, "f16.gguf");
  EXPECT_EQ(choose({"m-BF16.gguf", "m-Q8_0.gguf"}, "F16").model, "m-BF16.gguf");
  expect_refused({"m-Q4_K_M.gguf"}, "Q4_K", "no Q4_K file. Its models are: m-Q4_K_M.gguf");
  expect_refused({"m-Q4_K_M.gguf"}, "Q.*", "no Q.* file");
}

TEST(Choice, SkipsSideFilesUnlessNamed) {
  const std::vector<std::string> paths = {"imatrix.gguf", "mmproj-Q8_0.gguf", "mtp-m-Q8_0.gguf", "mtp-s/m-Q6_K.gguf"};
  EXPECT_EQ(choose(paths).model, "mtp-s/m-Q6_K.gguf");
  EXPECT_EQ(choose(paths, "Q6_K", "mtp-m-Q8_0.gguf").model, "mtp-m-Q8_0.gguf");
}

TEST(Choice, TakesAllShardsFromTheFirst) {
  const std::vector<std::string> paths = {"q/m-Q8_0-00002-of-00002.gguf", "q/m-Q8_0-00001-of-00002.gguf"};
  for (const Choice& choice : {choose(paths), choose(paths, "", paths[0])}) {
    EXPECT_EQ(choice.model, paths[1]);
    EXPECT_THAT(choice.companions, ElementsAre(paths[0]));
  }
  expect_refused({paths[1]}, "", "lacks the shard " + paths[0]);
}

TEST(Choice, CheckpointComesWithTheConfigurationBesideIt) {
  const std::vector<std::string> paths = {"config.json", "t/config.json", "t/tokenizer.json", "t/w.safetensors"};
  EXPECT_THAT(choose(paths).companions, ElementsAre("t/config.json", "t/tokenizer.json"));
  expect_refused({"config.json", "model.safetensors"}, "", "no tokenizer.json");
  expect_refused({"config.json", "pytorch_model.bin"}, "", "neither a GGUF model nor safetensors");
  expect_refused({"a.safetensors", "b.safetensors"}, "", "-hff: a.safetensors, b.safetensors");
}

}  // namespace
}  // namespace khipu
