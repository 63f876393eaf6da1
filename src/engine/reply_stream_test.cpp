#include "engine/reply_stream.h"

#include <gtest/gtest.h>

namespace khipu {
namespace {

// Checks every size of piece.
void expect_text(std::string_view bytes, const std::vector<std::string>& stops, std::string_view wanted,
                 const std::optional<std::string>& stop = {}) {
  for (size_t size = 1; size <= bytes.size(); ++size) {
    ReplyStream stream(stops);
    std::string text;
    for (size_t begin = 0; begin < bytes.size(); begin += size) text += stream.push(bytes.substr(begin, size));
    EXPECT_EQ(text + stream.finish(), wanted) << size;
    EXPECT_EQ(stream.stopped_by(), stop);
  }
}

// The results are those of Python's decode(errors="replace").
TEST(ReplyStream, BadBytesBecomeReplacementCharacters) {
  expect_text("aé語🦙", {}, "aé語🦙");
  expect_text("\xff|\x80|\xe8\xaa|\xc0\xaf|\xed\xa0\x80|\xf4\x90|\xe0\x80|\xf0\x9f\xa6", {}, "�|�|�|��|���|��|��|�");
}

TEST(ReplyStream, NoPartOfAStopStringIsShown) {
  expect_text("one aaab two", {"aab", ""}, "one a", "aab");
  expect_text("x語é語", {"é", "語é"}, "x", "語é");
  expect_text("a ST STO", {"STOP"}, "a ST STO");
}

TEST(ReplyStream, HoldsBackOnlyWhatItMust) {
  ReplyStream stream({"STOP"});
  EXPECT_EQ(stream.push("a ST"), "a ");
  EXPECT_EQ(stream.push("Y\xc3"), "STY");
  EXPECT_EQ(stream.push("\xa9"), "é");
}

}  // namespace
}  // namespace khipu
