// Which tokens begin, end, separate and pad a text. A checkpoint says so in up to five files.
#include <algorithm>

#include "base/log.h"
#include "tokenizer/import_parts.h"
#include "tokenizer/keys.h"
#include "tokenizer/vocabulary.h"

namespace khipu {
namespace {

namespace keys = tokenizer_keys;

// What the post-processor puts around a single text. As in transformers, `add_bos_token` in the settings has no say.
struct Frame {
  std::vector<std::string_view> before;
  std::vector<std::string_view> after;
  int separators = 0;  // between the texts of a pair
};

void read_frame(const JsonItem& processor, Frame& frame) {
  const std::string_view type = processor["type"].text_or("");
  if (type == "Sequence") {
    for (const JsonItem& part : processor["processors"].list()) read_frame(part, frame);
  } else if (type == "BertProcessing" || type == "RobertaProcessing") {
    if (const auto first = processor["cls"].list(); !first.empty()) frame.before.push_back(first[0].text());
    if (const auto last = processor["sep"].list(); !last.empty()) frame.after.push_back(last[0].text());
    frame.separators = type == "BertProcessing" ? 1 : 2;
  } else if (type == "TemplateProcessing") {
    std::vector<std::string_view>* side = &frame.before;
    for (const JsonItem& part : processor["single"].list()) {
      if (part["Sequence"]) side = &frame.after;
      if (part["SpecialToken"]) side->push_back(part["SpecialToken"]["id"].text());
    }
    int texts = 0;
    for (const JsonItem& part : processor["pair"].list()) {
      if (part["Sequence"]) ++texts;
      if (part["SpecialToken"] && texts == 1) ++frame.separators;
    }
  }
}

class RoleReader {
 public:
  RoleReader(const TokenizerFiles& files, ImportedTokens& tokens) : files_(files), tokens_(tokens) {}

  Token spelled(std::string_view spelling) const {
    const auto found = tokens_.ids.find(spelling);
    return found == tokens_.ids.end() ? kNoToken : found->second;
  }

  // `item` is a spelling, or an object that holds one.
  Token special(const JsonItem& item) {
    if (!item) return kNoToken;
    const Token token = spelled(item.is_text() ? item.text() : item["content"].text());
    if (token != kNoToken && tokens_.types[token] != TokenType::kUnknown) tokens_.types[token] = TokenType::kControl;
    return token;
  }

  // `name` is "bos_token" and so on.
  Token named(std::string_view name) {
    Token token = special(files_.settings[name]);
    if (token == kNoToken) token = special(files_.special_tokens[name]);
    if (token != kNoToken) return token;
    const std::vector<Token> ids = configured(fmt::format("{}_id", name));
    return ids.empty() ? kNoToken : ids.front();
  }

  // Configurations often keep their class's default id, which may lie outside the vocabulary.
  std::vector<Token> configured(std::string_view key) const {
    std::vector<Token> ids;
    for (const JsonItem& item : {files_.config[key], files_.config["text_config"][key], files_.generation[key]}) {
      if (!item) continue;
      for (const JsonItem& id : item.is_list() ? item.list() : std::vector{item}) {
        if (id.integer() >= 0 && id.integer() < std::ssize(tokens_.types)) ids.push_back(id.integer());
      }
    }
    return ids;
  }

  // The one token that a side of the frame adds.
  Token framing(const std::vector<std::string_view>& side) const {
    if (side.size() > 1) {
      log_warning("{} adds {} tokens at one end of a text; GGUF can say only one, so none is added",
                  files_.tokenizer["post_processor"].place(), side.size());
    }
    return side.size() == 1 ? spelled(side[0]) : kNoToken;
  }

 private:
  const TokenizerFiles& files_;
  ImportedTokens& tokens_;
};

Token first_of(std::initializer_list<Token> tokens) {
  const auto* found = std::find_if(tokens.begin(), tokens.end(), [](Token token) { return token != kNoToken; });
  return found == tokens.end() ? kNoToken : *found;
}

}  // namespace

void import_roles(const TokenizerFiles& files, ImportedTokens& tokens, Metadata& metadata) {
  RoleReader reader(files, tokens);
  Frame frame;
  read_frame(files.tokenizer["post_processor"], frame);
  const Token first = reader.framing(frame.before);
  const Token last = reader.framing(frame.after);
  metadata.set(keys::kAddBos, first != kNoToken);
  metadata.set(keys::kAddEos, last != kNoToken);
  if (last != kNoToken) metadata.set("tokenizer.ggml.add_sep_token", frame.separators > 1);

  const JsonItem model = files.tokenizer["model"];
  const int64_t unknown_id = model["unk_id"] ? model["unk_id"].integer() : kNoToken;
  if (unknown_id < kNoToken || unknown_id >= std::ssize(tokens.types)) {
    fail("{}: {} is outside the vocabulary; the file is damaged", model["unk_id"].place(), unknown_id);
  }
  const Token unknown = first_of({static_cast<Token>(unknown_id), reader.special(model["unk_token"])});
  const Token named_eos = reader.named("eos_token");
  const Token separator = reader.named("sep_token");
  const bool wordpiece = metadata.get<std::string_view>(keys::kModel) == "bert";
  const Token eos = first_of({last, named_eos, separator});

  const auto set = [&](std::string_view role, Token token) {
    if (token != kNoToken) metadata.set(keys::token_id(role), static_cast<uint32_t>(token));
  };
  set("bos", first_of({first, reader.named("bos_token"), reader.named("cls_token")}));
  set("eos", eos);
  set("unknown", first_of({unknown, reader.named("unk_token")}));
  set("seperator", wordpiece ? eos : separator);
  set("padding", reader.named("pad_token"));
  set("mask", reader.named("mask_token"));
  for (const JsonItem& file : {files.settings, files.special_tokens}) {
    for (const JsonItem& item : file["additional_special_tokens"].list()) reader.special(item);
  }

  std::vector<Token> more_ends = reader.configured("eos_token_id");
  more_ends.push_back(named_eos);
  std::erase_if(more_ends, [=](Token token) { return token == eos || token == kNoToken; });
  std::sort(more_ends.begin(), more_ends.end());
  more_ends.erase(std::unique(more_ends.begin(), more_ends.end()), more_ends.end());
  if (!more_ends.empty()) metadata.set(keys::kEndTokens, more_ends);
  const std::vector<Token> suppressed = reader.configured("suppress_tokens");
  if (!suppressed.empty()) metadata.set("tokenizer.ggml.suppress_tokens", suppressed);
}

}  // namespace khipu
