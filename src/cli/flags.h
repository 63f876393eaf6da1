// A command's options, spelled as llama.cpp spells them. Each is declared once, and its default is whatever its
// variable holds at that moment:
//
//   int context_length = 512;
//   flags.add({"-c,--ctx-size", "N", "tokens in a sequence", "LLAMA_ARG_CTX_SIZE"}, context_length);
//   flags.parse();
//
// The last repeat of a flag wins, and a flag beats its environment variable.
#pragma once

#include <filesystem>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "cli/flag_values.h"

namespace khipu {

struct Flag {
  // "-ub,--ubatch-size". A switch's names that turn it off start with `!`: "--mmap,!--no-mmap".
  // One name without a dash makes a positional argument.
  std::string names;
  std::string value;  // what the help calls the value: "N", "FILE". Empty for a switch
  std::string help;
  std::string variable;       // in the environment, in full
  std::string shown_default;  // in place of the target's value, where that says nothing: "the model's"
  std::string bare_value;     // makes the value optional: `-fa` alone means `-fa on`
  bool required = false;
};

// Thrown by parse() once it has printed the help. The program then ends with status 0.
struct HelpShown {};

class Flags {
 public:
  using Setter = std::function<void(const std::string& value)>;

  Flags(const std::string& command, const std::string& summary, std::span<const char* const> arguments);
  ~Flags();

  // The help's heading for the flags added next.
  void group(const std::string& title);
  // Text for the end of the help, printed as it is.
  void footer(const std::string& text);

  // `set` is called for each occurrence, in order; a switch gets "true" or "false". The flag's name is put before the
  // message of an Error that it throws.
  void add_setter(const Flag& flag, Setter set);

  // For a string, path, bool or number, or an optional of one. A vector of them collects every occurrence in place of
  // its default, and as a positional takes all the remaining words.
  template <class T>
  void add(Flag flag, T& target) {
    if (flag.shown_default.empty() && !flag.value.empty()) flag.shown_default = show_value(target);
    add_setter(flag, [&target](const std::string& text) { parse_value(text, target); });
  }

  template <class T>
  void add(Flag flag, std::vector<T>& target) {
    if (flag.shown_default.empty()) flag.shown_default = show_value(target);
    add_option(flag, true, [&target, first = true](const std::string& text) mutable {
      if (std::exchange(first, false)) target.clear();
      parse_value(text, target.emplace_back());
    });
  }

  // For a number that must lie in [lowest, highest].
  template <class T>
  void add(Flag flag, T& target, std::type_identity_t<T> lowest,
           std::type_identity_t<T> highest = std::numeric_limits<T>::max()) {
    if (flag.shown_default.empty()) flag.shown_default = show_value(target);
    add_setter(flag, [&target, lowest, highest](const std::string& text) {
      parse_value(text, target);
      if (target < lowest) fail("expected at least {}, found {}", lowest, text);
      if (target > highest) fail("expected at most {}, found {}", highest, text);
    });
  }

  // Gives the declared flag of this name another setter, and returns the one that it had.
  Setter replace_setter(std::string_view name, Setter set);

  // Whether a flag of this name has been declared.
  bool knows(std::string_view name) const;

  // Throws an Error for a bad command line, and HelpShown for --help.
  void parse();

  // Whether the flag with this name was typed. Its environment variable does not count.
  bool given(std::string_view name) const;

 private:
  void add_option(const Flag& flag, bool list, Setter set);

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace khipu
