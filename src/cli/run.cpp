#include <sys/ioctl.h>
#include <unistd.h>

#include <csignal>

#include "base/log.h"
#include "chat/prompt.h"
#include "cli/commands.h"
#include "cli/compute_flags.h"
#include "cli/constraint_flags.h"
#include "cli/diffusion_flags.h"
#include "cli/draft_flags.h"
#include "cli/escapes.h"
#include "cli/interrupt.h"
#include "cli/model_flags.h"
#include "cli/model_kind.h"
#include "cli/model_source.h"
#include "cli/run_chat.h"
#include "cli/sampling_flags.h"
#include "cli/template_flags.h"
#include "cli/text_file.h"
#include "engine/sampler.h"
#include "models/model.h"
#include "tokenizer/tokenizer.h"

namespace khipu {
namespace {

struct RunOptions {
  std::optional<std::string> prompt;
  std::optional<std::string> system;
  bool conversation = true;
  bool single_turn = false;
  bool display_prompt = true;
  bool show_canvas = true;
  ReplyOptions reply;
  TerminalOptions terminal;
  TemplateChoice chat_template;
  SamplingFlags sampling;
  std::optional<AnswerRule> rule;
  ModelSource source;
  DraftFlags drafts;
  EngineOptions engine{.max_running = 1};
};

void add_terminal_flags(Flags& flags, TerminalOptions& options) {
  flags.add_setter({"-co,--color", "on|off|auto", "colour your text and the notes", "", "auto", "on"},
                   [&options](const std::string& text) {
                     options.color = text == "auto" ? std::nullopt : std::optional(parse_as<bool>(text));
                   });
  flags.add({"--simple-io", "", "no line editing, for consoles that lack it"}, options.simple_io);
}

void parse_flags(Flags& flags, RunOptions& options) {
  std::optional<std::filesystem::path> prompt_file;
  std::optional<std::filesystem::path> system_file;
  bool escapes = true;
  flags.add({"-p,--prompt", "TEXT", "the first message; without a terminal, the only one"}, options.prompt);
  flags.add({"-f,--file", "FILE", "the same, from a file"}, prompt_file);
  flags.add({"-sys,--system-prompt", "TEXT", "the system message"}, options.system);
  flags.add({"-sysf,--system-prompt-file", "FILE", "the same, from a file"}, system_file);
  flags.add({"-e,--escape,!--no-escape", "", R"(read \n, \t and the like in -p, -sys and -r)", "", "on"}, escapes);
  flags.add({"-n,--predict,--n-predict", "N", "the most tokens in a reply; -1 for no limit", "LLAMA_ARG_N_PREDICT"},
            options.reply.max_tokens, -2);
  flags.add({"-r,--reverse-prompt", "TEXT", "end a reply before this text. May be repeated"},
            options.reply.stop_strings);
  flags.add({"-st,--single-turn", "", "exit after one reply"}, options.single_turn);
  flags.add({"-cnv,--conversation,!-no-cnv,!--no-conversation", "", "chat; -no-cnv continues the prompt as plain text",
             "", "on"},
            options.conversation);
  flags.add(
      {"--display-prompt,!--no-display-prompt", "", "with -no-cnv, print the prompt before its continuation", "", "on"},
      options.display_prompt);
  add_terminal_flags(flags, options.terminal);
  add_model_source_flags(flags, options.source);
  options.sampling.add_to(flags);
  add_constraint_flags(flags, options.rule);
  add_template_flags(flags, options.chat_template);
  add_model_flags(flags, options.engine.model);
  options.drafts.add_to(flags, options.engine.drafts);
  add_diffusion_flags(flags, options.reply.denoising);
  flags.add(
      {"--diffusion-visual,!--no-diffusion-visual", "", "on a terminal, show the reply while it has masks", "", "on"},
      options.show_canvas);
  add_compute_flags(flags, options.engine.context);
  add_memory_flag(flags, options.engine.memory.limit);
  add_compatibility_flags(flags);
  flags.footer(Chat::kCommandHelp);
  flags.parse();

  if (options.prompt && prompt_file) fail("give -p or -f, not both");
  if (options.system && system_file) fail("give -sys or -sysf, not both");
  if (escapes) {
    if (options.prompt) options.prompt = resolve_escapes(*options.prompt);
    if (options.system) options.system = resolve_escapes(*options.system);
    for (std::string& stop : options.reply.stop_strings) stop = resolve_escapes(stop);
  }
  if (prompt_file) options.prompt = read_text(*prompt_file);
  if (prompt_file && options.conversation && options.prompt->empty()) fail("{} is empty", prompt_file->string());
  if (system_file) options.system = read_text(*system_file);
  if (options.system && !options.conversation) log_warning("-no-cnv has no system message, so it is not used");
}

void complete(const RunOptions& options, const Tokenizer& tokenizer, Speaker& speaker) {
  const std::string& text = *options.prompt;
  std::vector<Token> prompt = tokenizer.encode(text, {.add_special = true, .parse_special = true});
  if (prompt.empty() && tokenizer.bos()) prompt.push_back(*tokenizer.bos());
  speaker.reply_to(plain_prompt(std::move(prompt), tokenizer), options.display_prompt ? std::string_view(text) : "");
}

void converse(const RunOptions& options, Chat& chat, const Speaker& speaker, Terminal& terminal) {
  if (options.prompt) {
    chat.say(*options.prompt);
    if (options.single_turn || !terminal.is_interactive()) return;
  }
  for (bool replied = options.prompt.has_value();;) {
    const std::optional<std::string> input = terminal.read_message();
    if (!input) {
      if (!replied && !terminal.has_keyboard())
        log_warning("there was no message: give -p, or lines on standard input");
      return;
    }
    try {
      const Chat::Outcome outcome = chat.take_input(*input);
      replied |= outcome == Chat::Outcome::kReplied;
      if (outcome == Chat::Outcome::kExit || (replied && options.single_turn)) return;
    } catch (const Error& error) {
      if (!terminal.has_keyboard()) throw;
      log_line(LogLevel::kError, error.what());
    }
    if (speaker.interrupted() && !terminal.has_keyboard()) return;
  }
}

}  // namespace

int run_command(Flags& flags) {
  RunOptions options;
  parse_flags(flags, options);
  Terminal terminal(options.terminal);
  if (!options.conversation && !options.prompt) {
    if (terminal.has_keyboard()) fail("-no-cnv needs a prompt: give -p or -f");
    options.prompt = read_text("/dev/stdin");
  }

  const std::filesystem::path path = resolve_model(options.source);
  options.drafts.resolve(options.source, options.engine.model);
  const Model model(path, options.engine.model);
  require_writer(model);
  options.reply.denoising.shows_canvas = options.show_canvas && terminal.can_draw();
  // Such a model's reply does not continue its prompt.
  if (model.decoder_start_token()) options.display_prompt = false;
  const Tokenizer tokenizer(model.metadata());
  ReplyRequest request{.options = options.reply};
  request.sampler =
      std::make_shared<Sampler>(options.sampling.applied_to(model_sampling_defaults(model.metadata())), tokenizer);
  Engine engine(model, tokenizer, options.engine);
  request.grammar = engine.grammar_for(request.options, options.rule);
  Speaker speaker(engine, std::move(request), terminal);
  catch_interrupts();
  if (int waiting = 0;
      options.prompt && !terminal.has_keyboard() && ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 && waiting > 0) {
    log_warning("standard input is not read when there is a prompt. To send it as the prompt, give -f /dev/stdin");
  }

  if (options.conversation) {
    const ChatTemplate chat_template(template_for(model, tokenizer, options.chat_template.replacement));
    ChatRequest opening{.variables = options.chat_template.variables};
    if (options.system) opening.messages.push_back(chat_message("system", *options.system));
    Chat chat(chat_template, tokenizer, std::move(opening), speaker, terminal);
    if (terminal.is_interactive() && !options.single_turn) {
      terminal.note(fmt::format("{}, context of {} tokens. /help lists the commands.", model.description(),
                                model.context_length()));
    }
    converse(options, chat, speaker, terminal);
  } else {
    complete(options, tokenizer, speaker);
  }
  // A script must be able to tell a reply that was cut short.
  const bool chatting = options.conversation && terminal.is_interactive() && !options.single_turn;
  return speaker.interrupted() && !chatting ? 128 + SIGINT : 0;
}

}  // namespace khipu
