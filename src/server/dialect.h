// How one protocol words its replies.
#pragma once

#include "server/order.h"

namespace khipu::server {

// What a reply has gained.
struct Progress {
  std::vector<ReplyPart> parts;  // none continues the one before it
  std::vector<Token> tokens;
  std::vector<TokenOdds> odds;

  std::string text(ReplyPart::Kind kind) const;
};

// One of a request's replies.
struct Choice {
  int index = 0;
  int slot = 0;
  ReplyCounts counts;
  Progress whole;  // so far; a stream does not keep the odds
  std::optional<ReplyEnd> end;
  std::string stop_string;
  int calls = 0;

  bool is_cut() const { return end == ReplyEnd::kTokenLimit || end == ReplyEnd::kContextFull; }
};

// Server-sent events.
struct Events {
  void add(const JsonText& data, std::string_view name = {});

  std::string bytes;
};

// It holds the order. All calls come on one thread.
class Dialect {
 public:
  Dialect(const Call& call, Order order);
  virtual ~Dialect() = default;

  const Order& order() const { return order_; }
  const std::shared_ptr<const ReplyGrammar>& grammar() const { return grammar_; }

  virtual JsonText whole(std::span<const Choice> choices) = 0;

  // A stream, in this order. Only `gained` and `ended` are sure to come.
  virtual void opened(const Choice& /*choice*/, Events& /*events*/) {}
  // Reports how far the prompt is if the order asks for that. It also keeps a silent stream alive.
  virtual void waiting(const Choice& choice, Events& events) = 0;
  virtual void gained(const Choice& choice, const Progress& progress, Events& events) = 0;
  virtual void ended(const Choice& choice, Events& events) = 0;
  virtual void closed(std::span<const Choice> /*choices*/, Events& /*events*/) {}
  // The name of the event that has an error.
  virtual std::string_view error_event() const { return {}; }

 protected:
  // `cache`, and what else there is to tell at the end.
  void add_notes(JsonText& object, const ReplyCounts& counts) const;
  // The same, with `timings`.
  void add_report(JsonText& object, const ReplyCounts& counts) const;
  // `prompt_progress` and `timings`, if the order asks for them.
  void add_progress(JsonText& object, const ReplyCounts& counts) const;
  // Of all replies; each prompt counts once.
  ReplyCounts total(std::span<const Choice> choices) const;
  JsonText describe_odds(std::span<const TokenOdds> odds) const;

  Service& service_;
  const Order order_;

 private:
  const std::shared_ptr<const ReplyGrammar> grammar_;
};

// Submits the order, and answers as the replies come.
std::unique_ptr<Answer> answer_in(std::unique_ptr<Dialect> dialect, const Call& call);

// Such as "chatcmpl-" and random letters and digits.
std::string random_id(std::string_view prefix, int length = 32);

}  // namespace khipu::server
