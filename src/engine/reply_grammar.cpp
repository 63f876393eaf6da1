#include "engine/reply_grammar.h"

#include "base/error.h"
#include "engine/call_grammar.h"
#include "grammar/gbnf.h"
#include "grammar/schema.h"
#include "tokenizer/tokenizer.h"

namespace khipu {
namespace {

using grammar::Id;

grammar::Grammar compile_rule(const AnswerRule& rule, const Tokenizer& tokenizer,
                              std::vector<std::string>& warnings) try {
  const auto find_token = [&](std::string_view spelling) { return tokenizer.find(spelling); };
  if (!rule.is_schema) return grammar::parse_gbnf(rule.text, find_token);
  grammar::CompiledSchema compiled = grammar::compile_schema(rule.text);
  for (const std::string& warning : compiled.warnings) warnings.push_back(fmt::format("{}: {}", rule.name, warning));
  return std::move(compiled.grammar);
} catch (const Error& error) {
  fail("{}: {}", rule.name, error.what());
}

class ReplyShape {
 public:
  ReplyShape(const ReplyFormat& format, const std::optional<AnswerRule>& rule, const Tokenizer& tokenizer,
             std::vector<std::string>& warnings)
      : format_(format), tokenizer_(tokenizer), is_free_(!rule && !format.needs_call) {
    if (rule) ruled_ = builder_.include(compile_rule(*rule, tokenizer, warnings));
    if (format.calls) calls_.emplace(builder_, *format.calls, format.tools, warnings);
  }

  grammar::Grammar compile(ReplyPhase phase) && {
    if (format_.reasoning_open.empty()) phase = ReplyPhase::kAnswer;
    const Id root = format_.has_channels ? messages(phase) : single_text(phase);
    return std::move(builder_).finish(root);
  }

 private:
  Id maybe(std::string_view marker) { return builder_.optional(builder_.literal(marker)); }
  Id up_to(std::string_view marker) { return builder_.sequence({any_text_, builder_.commit(marker)}); }

  Id answer() {
    if (format_.needs_call) return builder_.nothing();
    return is_free_ ? any_text_ : builder_.sequence({maybe(format_.answer_open), ruled_, maybe(format_.answer_close)});
  }

  Id calls_and_answer() {
    if (!calls_ || !format_.calls) return answer();
    const bool is_bare = format_.calls->triggers().empty();
    const Id group = is_free_ ? calls_->tolerated_group() : calls_->group();
    const bool repeats = !format_.calls->single;
    if (is_free_ && !is_bare && repeats) return builder_.repeat(builder_.choice({any_byte_, group}), 0);
    const Id groups = builder_.repeat(builder_.sequence({group, blanks_}), 1, repeats ? grammar::kUnbounded : 1);
    return builder_.choice({answer(), builder_.sequence({is_free_ && !is_bare ? any_text_ : blanks_, groups})});
  }

  // Under a rule, only a special token may open it. Ordinary text that starts like the marker is held to the rule.
  Id reasoning_opening() {
    const std::string_view open = format_.reasoning_open;
    if (!format_.may_reason) return builder_.nothing();
    if (is_free_ || format_.needs_call) return builder_.sequence({blanks_, builder_.commit(open)});
    std::vector<Id> options;
    for (Token token = 0; token < tokenizer_.size(); ++token) {
      if (tokenizer_.type(token) == TokenType::kNormal || tokenizer_.type(token) == TokenType::kByte) continue;
      const std::string_view piece = tokenizer_.piece(token, /*special=*/true);
      if (piece.empty() || !open.starts_with(piece)) continue;
      options.push_back(builder_.sequence({builder_.add({grammar::Expression::Kind::kToken, {}, token}), builder_.cut(),
                                           builder_.literal(open.substr(piece.size()))}));
    }
    return builder_.choice(std::move(options));
  }

  Id single_text(ReplyPhase phase) {
    const Id rest = calls_and_answer();
    if (phase == ReplyPhase::kAnswer) return rest;
    // A free reply may end in its reasoning, where calls are not checked: they may only be thought of.
    const Id unclosed = is_free_             ? any_text_
                        : format_.needs_call ? builder_.sequence({any_text_, rest})
                                             : builder_.nothing();
    const Id reasoning =
        builder_.choice({builder_.sequence({up_to(format_.reasoning_close), blanks_, rest}), unclosed});
    if (phase == ReplyPhase::kReasoning) return reasoning;
    return builder_.choice({builder_.sequence({reasoning_opening(), reasoning}), rest});
  }

  Id messages(ReplyPhase phase) {
    const Id text = is_free_ ? any_text_ : ruled_;
    if (phase == ReplyPhase::kAnswer && !format_.needs_call) return text;
    const Id type = builder_.optional(builder_.literal(" <|constrain|>json"));
    const Id final =
        builder_.sequence({builder_.literal("<|channel|>final"), type, builder_.literal("<|message|>"), text});
    std::vector<Id> lasts = {calls_ ? calls_->channel_message() : builder_.nothing()};
    if (!format_.needs_call) lasts.push_back(final);
    std::vector<Id> headers;
    if (format_.may_reason || is_free_) headers.push_back(builder_.literal(format_.reasoning_open));
    if (is_free_) headers.push_back(builder_.literal("<|channel|>commentary<|message|>"));

    const Id next = builder_.declare("a message");
    const Id closed = builder_.sequence({up_to("<|end|>"), builder_.literal("<|start|>assistant"), next});
    const Id body = is_free_ ? builder_.choice({closed, any_text_}) : closed;
    lasts.push_back(builder_.sequence({builder_.choice(std::move(headers)), body}));
    builder_.define(next, builder_.choice(std::move(lasts)));
    return phase == ReplyPhase::kOpening ? next : body;
  }

  const ReplyFormat& format_;
  const Tokenizer& tokenizer_;
  const bool is_free_;  // but for its calls
  grammar::Builder builder_;
  const Id any_byte_ = builder_.bytes(0, 255), any_text_ = builder_.repeat(any_byte_, 0);
  const Id blanks_ = grammar::blanks(builder_);
  Id ruled_ = builder_.nothing();
  std::optional<CallGrammar> calls_;
};

}  // namespace

ReplyGrammar compile_reply(const ReplyFormat& format, ReplyPhase phase, const std::optional<AnswerRule>& rule,
                           const Tokenizer& tokenizer) {
  ReplyGrammar compiled;
  compiled.grammar =
      std::make_shared<grammar::Grammar>(ReplyShape(format, rule, tokenizer, compiled.warnings).compile(phase));
  for (Token token = 0; token < tokenizer.size(); ++token) {
    const bool is_hidden = tokenizer.type(token) == TokenType::kControl;
    if (is_hidden && format.uses(tokenizer.piece(token, /*special=*/true))) compiled.markers.push_back(token);
  }
  // A grammar with too many ways to start is refused here, rather than on the engine's thread.
  grammar::Automaton(compiled.grammar).start();
  return compiled;
}

}  // namespace khipu
