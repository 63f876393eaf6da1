// What masks and the grammar of many tools cost, on the vocabulary of a GGUF file. See docs/performance.md.
#include <algorithm>
#include <chrono>

#include "base/error.h"
#include "engine/reply_grammar.h"
#include "formats/gguf.h"
#include "jinja/json.h"
#include "tokenizer/tokenizer.h"

namespace khipu {
namespace {

constexpr int kRounds = 9;
constexpr int kTools = 100;

template <class Work>
double milliseconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

template <class Work>
double median_milliseconds(const Work& work) {
  std::vector<double> times(kRounds);
  for (double& time : times) time = milliseconds_of(work);
  std::ranges::sort(times);
  return times[kRounds / 2];
}

// Over 2 KB, with no descriptions: all of it has to be compiled.
std::string schema_of(int tool) {
  std::string properties = R"("text": {"type": "string", "maxLength": 65536})";
  for (int field = 0; field < 7; ++field) {
    std::string choices;
    for (int choice = 0; choice < 8; ++choice) {
      choices += fmt::format(R"({}"choice_{}_{}_{}")", choice > 0 ? ", " : "", tool, field, choice);
    }
    properties += fmt::format(R"(, "mode_{0}": {{"enum": [{1}]}}, "rows_{0}": {{"type": "array", "maxItems": 500, )"
                              R"("items": {{"type": "object", "properties": {{"count": {{"type": "integer"}}, )"
                              R"("key": {{"type": "string", "pattern": "^\\w+(\\.\\w+)*(,\\d{{1,3}})?$"}}}}}}}})",
                              field, choices);
  }
  return fmt::format(R"({{"type": "object", "properties": {{{}}}, "required": ["text"]}})", properties);
}

std::string tools_text() {
  std::string text;
  for (int tool = 0; tool < kTools; ++tool) {
    text += fmt::format(R"({}{{"function": {{"name": "tool_{}", "parameters": {}}}}})", tool > 0 ? "," : "[", tool,
                        schema_of(tool));
  }
  return text + "]";
}

// A mask before every token, from a constraint that has seen nothing. A reply needs one only where a draw is refused.
void time_masks(std::string_view name, const ReplyGrammars& grammars, const ReplyGrammar& compiled,
                const Tokenizer& tokenizer, const std::string& text) {
  const std::vector<Token> tokens = tokenizer.encode(text, {.parse_special = true});
  std::vector<float> logits(tokenizer.size());
  double slowest = 0;
  const double whole = median_milliseconds([&] {
    grammar::Constraint constraint = grammars.follow(compiled);
    slowest = 0;
    for (const Token token : tokens) {
      logits[token] = 0;
      slowest = std::max(slowest, milliseconds_of([&] { constraint.mask(logits); }));
      if (logits[token] != 0) fail("{}: the mask refuses \"{}\"", name, tokenizer.piece(token));
      constraint.accept(token);
    }
  });
  fmt::print("{}: {:.3f} ms a mask over {} tokens, and at most {:.2f} ms\n", name, whole / tokens.size(), tokens.size(),
             slowest);
}

void run(const Tokenizer& tokenizer) {
  const std::string tools = tools_text();
  fmt::print("{} tokens; {} tools of {} bytes\n", tokenizer.size(), kTools, tools.size());
  fmt::print("index of the vocabulary: {:.0f} ms, once\n", milliseconds_of([&] { grammar::TokenIndex{tokenizer}; }));
  std::string prose;
  for (int row = 1; row <= 6; ++row)
    prose += fmt::format("Cord {} has a long knot (worth 7) near its end, señor. ", row);
  const std::string rows = R"([{"count": 1532, "key": "cords.main"}, {"count": 7, "key": "pendant.left,12"}])";
  const std::string object = fmt::format(R"({{"text": "{}", "mode_0": "choice_42_0_7", "rows_0": {}}})", prose, rows);
  const std::string tagged = fmt::format(
      "<tool_call>\n<function=tool_42>\n<parameter=text>\n{}\n</parameter>\n<parameter=mode_0>\nchoice_42_0_7\n"
      "</parameter>\n<parameter=rows_0>\n{}\n</parameter>\n</function>\n</tool_call>",
      prose, rows);

  ReplyGrammars grammars(tokenizer, SIZE_MAX);
  for (const auto& [name, rule] : {std::pair("a schema", AnswerRule{"", schema_of(42), true}),
                                   {"any JSON", {"", "{}", true}},
                                   {"GBNF", {"", R"(root ::= ([a-zA-Zñ_]+ | [0-9]+ | [ -/:-@\[\]{}])*)"}}}) {
    time_masks(name, grammars, *grammars.find({}, ReplyPhase::kAnswer, rule), tokenizer, object);
  }
  for (const auto& [signs, reply] :
       {std::pair("<tool_call>", R"(<tool_call>{"name": "tool_42", "arguments": )" + object + "}</tool_call>"),
        {"<function=<parameter=", tagged}}) {
    const ReplyFormat format{.calls = recognise_call_format(signs),
                             .tools = from_json(tools, jinja::Origin::kCaller, "the tools")};
    const double compiling = median_milliseconds([&] { compile_reply(format, ReplyPhase::kAnswer, {}, tokenizer); });
    const double finding = median_milliseconds([&] { grammars.find(format, ReplyPhase::kAnswer, {}); });
    const std::shared_ptr<const ReplyGrammar> compiled = grammars.find(format, ReplyPhase::kAnswer, {});
    fmt::print("{}: {:.1f} ms to compile, {:.1f} ms to find again, {} KiB\n", signs, compiling, finding,
               compiled->grammar->bytes() >> 10);
    time_masks(signs, grammars, *compiled, tokenizer, reply);
  }
}

}  // namespace
}  // namespace khipu

int main(int count, char** arguments) try {
  if (count != 2) khipu::fail("usage: constraint_bench MODEL.gguf\n");
  khipu::run(khipu::Tokenizer(khipu::GgufFile(arguments[1]).metadata()));
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
