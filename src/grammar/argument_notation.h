// The arguments of a tool call, which are always an object.
#pragma once

#include <memory>

#include "grammar/literal_notation.h"

namespace khipu::grammar {

struct ArgumentStyle {
  enum class Form {
    kObject,
    kKeywords,   // (name=value, ...)
    kTags,       // `key_open`, a name, `key_close`, then `text_open` and raw text or `value_open` and a literal
    kNestedTags  // <name>text</name> at every depth, with `key_open` before each tag; lists hold <item>s
  };

  Form form = Form::kObject;
  LiteralStyle literals;
  std::string key_open, key_close, text_open, value_open, value_close;
  bool lines_around_values = false;
};

std::unique_ptr<Notation> argument_notation(Builder& builder, const ArgumentStyle& style);

}  // namespace khipu::grammar
