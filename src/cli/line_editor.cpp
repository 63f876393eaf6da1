// The line editor, on libedit.
#include "cli/line_reader.h"

#ifdef KHIPU_LINE_EDITING
#include <histedit.h>

#include <clocale>
#include <cstdio>
#include <cwchar>
#include <new>

#include "cli/interrupt.h"
#include "cli/text_file.h"

namespace khipu {
namespace {

constexpr int kHistoryEntries = 1000;
// When asked to, a terminal puts marks around pasted text, so that its newlines are not taken for Enter.
constexpr const char* kMarkPastes = "\033[?2004h";
constexpr const char* kStopMarkingPastes = "\033[?2004l";
constexpr const char* kPasteStartKey = "\\e[200~";
constexpr std::wstring_view kPasteEnd = L"\033[201~";

// libedit's own reader can miss a Ctrl-C. Bytes that are no character are skipped.
int read_character(EditLine* editor, wchar_t* character) {
  const auto redraw = [editor] {
    std::fprintf(stderr, "\r%s", kMarkPastes);
    el_set(editor, EL_REFRESH);
  };
  std::mbstate_t state{};
  while (const std::optional<char> byte = read_input_byte(redraw)) {
    const size_t result = std::mbrtowc(character, &*byte, 1, &state);
    if (result <= 1) return 1;
    if (result == static_cast<size_t>(-1)) state = {};
  }
  return 0;
}

unsigned char insert_paste(EditLine* editor, wint_t /*key*/) {
  std::wstring text;
  wchar_t previous = 0;
  for (wchar_t next = 0; !text.ends_with(kPasteEnd) && read_character(editor, &next) == 1; previous = next) {
    if (previous != L'\r' || next != L'\n') text += next == L'\r' ? L'\n' : next;
  }
  if (text.ends_with(kPasteEnd)) text.resize(text.size() - kPasteEnd.size());
  el_winsertstr(editor, text.c_str());
  return CC_REFRESH;
}

class LineEditor : public LineReader {
 public:
  LineEditor() {
    if (!editor_ || !history_) throw std::bad_alloc();
    HistEvent event;
    history(history_.get(), &event, H_SETSIZE, kHistoryEntries);
    history(history_.get(), &event, H_SETUNIQUE, 1);
    EditLine* editor = editor_.get();
    el_set(editor, EL_CLIENTDATA, this);
    el_set(editor, EL_PROMPT, current_prompt);
    el_set(editor, EL_EDITOR, "emacs");
    el_set(editor, EL_HIST, history, history_.get());
    el_set(editor, EL_SIGNAL, 1);  // restores the terminal when the program is stopped or killed
    el_wset(editor, EL_GETCFN, read_character);
    el_wset(editor, EL_ADDFN, L"insert-paste", L"Insert pasted text", insert_paste);
    el_set(editor, EL_BIND, kPasteStartKey, "insert-paste", nullptr);
    el_set(editor, EL_BIND, "\\e[3~", "ed-delete-next-char", nullptr);
    // Ctrl or Alt with an arrow.
    for (const char* key : {"\\e[1;5D", "\\e[1;3D"}) el_set(editor, EL_BIND, key, "ed-prev-word", nullptr);
    for (const char* key : {"\\e[1;5C", "\\e[1;3C"}) el_set(editor, EL_BIND, key, "em-next-word", nullptr);
    el_set(editor, EL_BIND, "^I", "ed-insert", nullptr);
    el_set(editor, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
    el_source(editor, nullptr);  // ~/.editrc
  }

  std::optional<std::string> read_line(const std::string& prompt) override {
    prompt_ = prompt;
    for (;;) {
      int count = 0;
      // libedit would show the prompt first, and a Ctrl-D that came in between would be lost.
      el_set(editor_.get(), EL_PREP_TERM, 1);
      std::fputs(kMarkPastes, stderr);
      const char* typed = el_gets(editor_.get(), &count);
      std::fputs(kStopMarkingPastes, stderr);
      const bool interrupted = take_interrupt();
      if (typed != nullptr && !interrupted) return remember(clean_text(typed));
      std::fputc('\n', stderr);
      const LineInfoW* line = el_wline(editor_.get());
      if (!interrupted || line->lastchar == line->buffer) return std::nullopt;
    }
  }

 private:
  static char* current_prompt(EditLine* editor) {
    LineEditor* self = nullptr;
    el_get(editor, EL_CLIENTDATA, &self);
    return self->prompt_.data();
  }

  std::string remember(std::string line) {
    HistEvent event;
    if (!line.empty()) history(history_.get(), &event, H_ENTER, line.c_str());
    return line;
  }

  std::string prompt_;
  std::unique_ptr<History, decltype(&history_end)> history_{history_init(), history_end};
  std::unique_ptr<EditLine, decltype(&el_end)> editor_{el_init("khipu", stdin, stderr, stderr), el_end};
};

}  // namespace

std::unique_ptr<LineReader> make_line_editor() {
  // Models read UTF-8, whatever the user's locale says.
  if (std::setlocale(LC_CTYPE, "C.UTF-8") == nullptr) return make_plain_reader();
  return std::make_unique<LineEditor>();
}

}  // namespace khipu

#else

std::unique_ptr<khipu::LineReader> khipu::make_line_editor() { return make_plain_reader(); }

#endif
