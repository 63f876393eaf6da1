#include "formats/safetensors.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include "base/files.h"
#include "formats/refusal_test.h"

namespace khipu {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;

// The data is 1, -2, 0.5 and 3 as BF16.
std::string file_with(const std::string& header) {
  std::string bytes(8, '\0');
  store_unaligned<uint64_t>(bytes.data(), header.size());
  return bytes + header + std::string("\x80\x3f\x00\xc0\x00\x3f\x40\x40", 8);
}

std::string entry(std::string_view name, std::string_view dtype, std::string_view shape, std::string_view offsets) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", name, dtype, shape, offsets);
}

std::vector<CheckpointTensor> parse(const std::string& bytes) {
  return parse_safetensors(std::as_bytes(std::span(bytes)), "m.safetensors");
}

TEST(Safetensors, ReadsWeightsAndListsBuffers) {
  const std::string bytes =
      file_with(R"({"__metadata__":{"format":"pt"},)" + entry("w", "BF16", "1,3", "0,6") + "," +
                entry("mask", "BOOL", "2", "6,8") + "," + entry("none", "F32", "0", "6,6") + "}  ");
  const std::vector<CheckpointTensor> tensors = parse(bytes);
  ASSERT_EQ(tensors.size(), 3);
  EXPECT_EQ(tensors[0].floats(), (std::vector{1.0F, -2.0F, 0.5F}));
  EXPECT_EQ(tensors[0].matrix().columns, 3);
  EXPECT_THAT(refusal([&] { tensors[1].matrix(); }), HasSubstr("tensor mask has dtype BOOL, which is not supported"));
  EXPECT_THAT(refusal([&] { tensors[2].matrix(); }), HasSubstr("tensor none is empty"));
}

TEST(Safetensors, DamageIsNamed) {
  const std::pair<std::string, const char*> cases[] = {
      {entry("w", "F32", "3", "0,12"), "w runs past the end"},
      {entry("w", "F32", "3", "0,8"), "w has 8 bytes for 3 values"},
      {entry("w", "F32", "1", "4,0"), "w ends before it starts"},
      {entry("w", "F32", "-1", "0,4"), "w has no valid shape"},
      {entry("w", "F32", "1", "0"), "w has no valid data_offsets"},
      {entry("w", "F32", "4294967296,4294967296", "0,0"), "w has the impossible size"},
      {entry("v", "F32", "2", "0,8") + "," + entry("w", "F32", "1", "4,8"), "w overlaps"},
      {entry("v", "F32", "1", "0,4") + "," + entry("w", "F32", "1", "0,4"), "w overlaps"},
      {R"("w":7)", "w has no valid dtype"},
      {R"("w":)", "header is not valid JSON"}};
  for (const auto& bad : cases) {
    EXPECT_THAT(refusal([&] { parse(file_with("{" + bad.first + "}")); }),
                AllOf(HasSubstr("m.safetensors is damaged"), HasSubstr(bad.second)));
  }
  EXPECT_THAT(refusal([] { parse("version https://git-lfs.github.com/spec/v1\n"); }), HasSubstr("git lfs pull"));
}

TEST(Safetensors, EveryTruncationIsRefusedByName) {
  const std::string whole = file_with("{" + entry("w", "BF16", "4", "0,8") + "}");
  for (size_t size = 0; size < whole.size(); ++size) {
    ASSERT_THAT(refusal([&] { parse(whole.substr(0, size)); }), testing::StartsWith("m.safetensors is ")) << size;
  }
}

TEST(Safetensors, AnIndexStaysInItsFolder) {
  const auto files = [](std::string_view name) {
    return parse_safetensors_index(fmt::format(R"({{"weight_map":{{"a":"z","b":"{}","c":"z"}}}})", name), "index");
  };
  EXPECT_EQ(files("./parts/x/../1"), (std::vector<std::string>{"parts/1", "z"}));
  for (const char* name : {"../x", "/x", "a/../../x", "..", "", "x\\u0000y"}) {
    EXPECT_THAT(refusal([&] { files(name); }), HasSubstr("not a file inside its folder")) << name;
  }
}

TEST(Safetensors, AFolderIsReadThroughItsIndex) {
  const fs::path folder = fs::path(testing::TempDir()) / fmt::format("khipu-safetensors-{}", getpid());
  fs::create_directories(folder);
  const auto save = [&](const char* name, const std::string& bytes) {
    OutputFile file(folder / name);
    file.write(bytes);
    file.commit();
  };
  const auto open = [&] { return Safetensors(folder); };
  EXPECT_THAT(refusal(open), HasSubstr("has no safetensors file"));
  save("1.safetensors", file_with("{" + entry("a", "BF16", "", "0,2") + "}"));
  EXPECT_EQ(open().tensors().size(), 1);
  save("2.safetensors", file_with("{" + entry("b", "BF16", "", "6,8") + "}"));
  EXPECT_THAT(refusal(open), HasSubstr("no model.safetensors.index.json"));
  save("model.safetensors.index.json", R"({"weight_map":{"a":"1.safetensors","b":"2.safetensors"}})");
  EXPECT_EQ(open().tensor("b").floats(), std::vector{3.0F});
  fs::copy(folder / "1.safetensors", folder / "2.safetensors", fs::copy_options::overwrite_existing);
  EXPECT_THAT(refusal(open), HasSubstr("tensor a is also in"));
  fs::remove(folder / "2.safetensors");
  EXPECT_THAT(refusal(open), HasSubstr("2.safetensors is missing"));
  fs::remove_all(folder);
}

}  // namespace
}  // namespace khipu
