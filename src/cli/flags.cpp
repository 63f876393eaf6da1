// CLI11 takes only one letter after a single dash. So it knows each flag by one long name, and the words that name a
// flag are respelled before it sees them. Values pass through untouched.
#include "cli/flags.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <map>
#include <sstream>

#include "base/files.h"

namespace khipu {
namespace {

constexpr std::string_view kVariablePrefix = "LLAMA_ARG_";
constexpr std::string_view kFirstGroup = "Options";

// CLI11 lays out the help's sections, but does not wrap lines.
class WrappingFormatter : public CLI::Formatter {
 public:
  std::string make_option(const CLI::Option* option, bool /*is_positional*/) const override {
    constexpr size_t kIndent = 33;
    constexpr size_t kWidth = 100;
    std::string text;
    std::string line = "  " + option->get_option_text();
    const auto end_line = [&] { text += std::exchange(line, "") + '\n'; };
    if (line.size() >= kIndent) end_line();
    std::istringstream words(option->get_description());
    for (std::string word; words >> word;) {
      if (line.size() > kIndent && line.size() + word.size() >= kWidth) end_line();
      line.resize(std::max(line.size(), kIndent), ' ');
      line += ' ' + word;
    }
    end_line();
    return text;
  }
};

struct Declared {
  Flag flag;
  Flags::Setter set;
  CLI::Option* option = nullptr;
  bool list = false;
};

struct Spelling {
  size_t index = 0;  // of the Declared
  bool negates = false;
};

// Values are taken from here, not from CLI11, which would split a positional such as "[a,b]".
struct Typed {
  std::string name;  // empty for a positional
  std::string value;
};

// "-1" and "-.5" are numbers, and "-" is standard input.
bool looks_like_flag(std::string_view word) {
  return word.size() > 1 && word[0] == '-' && word[1] != '.' && std::isdigit(static_cast<unsigned char>(word[1])) == 0;
}

std::string describe(const Flag& flag) {
  std::string text = flag.help;
  if (flag.required) text += " (required)";
  if (!flag.shown_default.empty()) text += fmt::format(" (default: {})", flag.shown_default);
  if (!flag.variable.empty()) text += fmt::format(" [{}]", flag.variable);
  return text;
}

// Runs `action`, and puts `source` before the message of its Error.
void blame(const std::string& source, const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    fail("{}: {}", source, error.what());
  }
}

void set_from_environment(const Declared& declared) {
  const std::string& variable = declared.flag.variable;
  if (variable.empty()) return;
  const bool is_switch = declared.flag.value.empty();
  if (is_switch && variable.starts_with(kVariablePrefix)) {
    const std::string twin = fmt::format("{}NO_{}", kVariablePrefix, variable.substr(kVariablePrefix.size()));
    if (const std::string value = environment(twin.c_str()); !value.empty()) {
      return blame(twin, [&] { declared.set(show_value(!parse_as<bool>(value))); });
    }
  }
  if (const std::string value = environment(variable.c_str()); !value.empty()) {
    blame(variable, [&] { declared.set(is_switch ? show_value(parse_as<bool>(value)) : value); });
  }
}

}  // namespace

struct Flags::State {
  CLI::App app;
  std::span<const char* const> arguments;
  std::string group{kFirstGroup};
  std::vector<Declared> declared;
  std::map<std::string, Spelling, std::less<>> spellings;
  std::vector<Typed> typed;  // the flags in order, then the positionals

  // Every flag as its long name and a value, then "--" and the positionals.
  std::vector<std::string> respell() {
    std::vector<std::string> words;
    std::vector<std::string> positionals;
    bool flags_ended = false;
    for (size_t next = 0; next < arguments.size();) {
      const std::string word = arguments[next++];
      if (flags_ended || !looks_like_flag(word)) {
        positionals.push_back(word);
      } else if (word == "--") {
        flags_ended = true;
      } else {
        respell_flag(word, next, words);
      }
    }
    refuse_extra(positionals);
    if (!positionals.empty()) words.emplace_back("--");
    for (const std::string& word : positionals) {
      words.push_back(word);
      typed.push_back({"", word});
    }
    return words;
  }

  // Advances `next` past the flag's value, if that is a word of its own.
  void respell_flag(const std::string& word, size_t& next, std::vector<std::string>& words) {
    const size_t equals = word.find('=');
    std::string name = word.substr(0, equals);
    std::ranges::replace(name, '_', '-');
    const auto found = spellings.find(name);
    if (found == spellings.end()) fail("unknown flag {}: see `{} --help`", word.substr(0, equals), app.get_name());
    const Declared& entry = declared[found->second.index];
    const bool more = next < arguments.size();

    std::string value;
    if (entry.flag.value.empty()) {
      bool on = true;
      if (equals != std::string::npos) blame(name, [&] { on = parse_as<bool>(word.substr(equals + 1)); });
      value = show_value(on != found->second.negates);
    } else if (equals != std::string::npos) {
      value = word.substr(equals + 1);
    } else if (!entry.flag.bare_value.empty() && (!more || looks_like_flag(arguments[next]))) {
      value = entry.flag.bare_value;
    } else {
      if (!more) fail("{0} needs a value: {0} {1}", name, entry.flag.value);
      value = arguments[next++];
    }
    words.push_back(entry.option->get_name());
    words.push_back(value);
    typed.push_back({name, value});
  }

  void refuse_extra(const std::vector<std::string>& positionals) const {
    size_t room = 0;
    for (const Declared& entry : declared) {
      if (entry.option->get_positional()) room += entry.list ? positionals.size() : 1;
    }
    if (positionals.size() > room) {
      fail("unexpected argument \"{}\": see `{} --help`", positionals[room], app.get_name());
    }
  }

  // The first group is set before the others, so that its log flags govern the warnings of theirs.
  void set_all() {
    for (const bool first : {true, false}) {
      const auto is_due = [first](const Declared& entry) {
        return (!entry.option->get_positional() && entry.option->get_group() == kFirstGroup) == first;
      };
      for (const Declared& entry : declared) {
        if (is_due(entry) && entry.option->count() == 0) set_from_environment(entry);
      }
      set_from_arguments(is_due);
    }
  }

  void set_from_arguments(const std::function<bool(const Declared&)>& is_due) {
    const std::vector<CLI::Option*>& order = app.parse_order();
    for (size_t index = 0; index < order.size(); ++index) {
      const Declared& entry = *std::ranges::find(declared, order[index], &Declared::option);
      if (!is_due(entry)) continue;
      blame(typed[index].name.empty() ? entry.flag.names : typed[index].name, [&] { entry.set(typed[index].value); });
    }
  }
};

Flags::Flags(const std::string& command, const std::string& summary, std::span<const char* const> arguments)
    : state_(std::make_unique<State>()) {
  state_->arguments = arguments;
  state_->app.name(command)->description(summary + '\n')->formatter(std::make_shared<WrappingFormatter>());
  state_->app.set_help_flag();
  add_setter({"-h,--help", "", "print this help"}, [](const std::string&) {});
}

Flags::~Flags() = default;

void Flags::group(const std::string& title) { state_->group = title; }

void Flags::footer(const std::string& text) { state_->app.footer(text); }

void Flags::add_setter(const Flag& flag, Setter set) { add_option(flag, false, std::move(set)); }

void Flags::add_option(const Flag& flag, bool list, Setter set) {
  const size_t index = state_->declared.size();
  CLI::Option* option = nullptr;
  if (flag.names.starts_with('-') || flag.names.starts_with('!')) {
    std::string shown;
    for (std::string name : split_list(flag.names)) {
      const bool negates = name.starts_with('!');
      if (negates) name.erase(0, 1);
      if (!state_->spellings.emplace(name, Spelling{index, negates}).second) fail("{} is declared twice", name);
      shown += (shown.empty() ? "" : ", ") + name;
    }
    if (!flag.value.empty()) shown += flag.bare_value.empty() ? ' ' + flag.value : " [" + flag.value + ']';
    option = state_->app.add_option(fmt::format("--flag{}", index))->option_text(shown)->take_all();
    option->group(state_->group);
  } else {
    option = state_->app.add_option(flag.names)->option_text(flag.names)->required(flag.required);
    if (list) option->expected(-1)->allow_extra_args()->take_all();
  }
  option->description(describe(flag));
  state_->declared.push_back({flag, std::move(set), option, list});
}

Flags::Setter Flags::replace_setter(std::string_view name, Setter set) {
  return std::exchange(state_->declared[state_->spellings.at(std::string(name)).index].set, std::move(set));
}

bool Flags::knows(std::string_view name) const { return state_->spellings.contains(name); }

void Flags::parse() {
  std::vector<std::string> words = state_->respell();
  if (std::ranges::any_of(state_->typed,
                          [](const Typed& word) { return word.name == "-h" || word.name == "--help"; })) {
    fmt::print("{}", state_->app.help());
    throw HelpShown();
  }
  std::ranges::reverse(words);  // as CLI11 wants them
  try {
    state_->app.parse(words);
  } catch (const CLI::ParseError& error) {
    fail("{}: see `{} --help`", error.what(), state_->app.get_name());
  }
  state_->set_all();
  // Last, so that --version needs no other flag.
  for (const Declared& entry : state_->declared) {
    if (entry.flag.required && entry.option->count() == 0) {
      fail("{} {} is required", split_list(entry.flag.names)[0], entry.flag.value);
    }
  }
}

bool Flags::given(std::string_view name) const {
  const auto found = state_->spellings.find(name);
  return found != state_->spellings.end() && state_->declared[found->second.index].option->count() != 0;
}

}  // namespace khipu
