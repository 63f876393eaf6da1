// What is asked of an engine, and what it tells of the reply.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "chat/prompt.h"
#include "chat/reply_parser.h"
#include "engine/canvas.h"
#include "engine/miss.h"
#include "engine/token_odds.h"

namespace khipu {

class Sampler;
struct ReplyGrammar;

struct ReplyOptions {
  int max_tokens = -1;  // negative: until the reply ends or the context is full. 0 only reads the prompt
  std::vector<std::string> stop_strings;  // they apply to the answer
  ReplyFormat format;
  ReplyPhase phase = ReplyPhase::kOpening;
  int reasoning_tokens = -1;  // after so many the reasoning is closed for the model; negative for no limit
  bool reuse = true;          // otherwise the prompt is read whole

  int odds = -1;  // rivals to report with each token; negative for no odds at all
  bool odds_after_sampling = false;
  // For code completion: after the first line, end before a line with less indentation, or at a line's end once the
  // time is up. 0 for neither.
  int least_indentation = 0;
  double max_seconds = 0;

  std::vector<float> adapter_scales;  // one for each of the model's adapters; empty for those that it was opened with
  DenoisingOptions denoising;         // for a diffusion model
};

struct ReplyRequest {
  Prompt prompt;
  uint64_t owner = 0;  // texts are reused only among requests of one owner
  ReplyOptions options;
  // The engine's until the reply ends. Without a sampler the prompt is only read.
  std::shared_ptr<Sampler> sampler;
  std::shared_ptr<const ReplyGrammar> grammar;  // from Engine::grammar_for; may be null
  std::function<void()> on_event;               // called on the engine's thread when the ticket has news
};

struct ReplyCounts {
  int prompt_tokens = 0;
  int reused_tokens = 0;          // of the prompt
  int computed_tokens = 0;        // of the prompt, so far
  int generated_tokens = 0;       // with the end token
  int reasoning_tokens = 0;       // among those
  double prompt_seconds = 0;      // up to the first token, which the prompt's last step gives
  double generation_seconds = 0;  // for the other tokens
  int drafted_tokens = 0;
  int accepted_drafts = 0;  // among the generated tokens
  Miss miss;
};

enum class ReplyEnd { kEndToken, kStopString, kTokenLimit, kContextFull, kCancelled, kFailed };

// Progress through the prompt, then each token, then the end.
struct ReplyEvent {
  enum class Kind { kProgress, kToken, kEnd };
  Kind kind = Kind::kProgress;
  ReplyCounts counts;
  std::vector<ReplyPart> parts;  // the text that can be shown now: valid UTF-8, never empty

  std::string canvas;  // with DenoisingOptions::shows_canvas: the reply so far, with its masks
  Token token = 0;
  std::optional<TokenOdds> odds;

  ReplyEnd end = ReplyEnd::kEndToken;
  std::string cause;  // the stop string, or the failure
};

}  // namespace khipu
