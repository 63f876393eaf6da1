// The calls that a request allows, in its model's format. chat/call_reader reads all of them.
#pragma once

#include "chat/reply_format.h"
#include "grammar/grammar.h"

namespace khipu {

// Once a text has reached a call's trigger, it has to go on with a call: each of these has a cut there.
class CallGrammar {
 public:
  // What a tool's schema asks for and does not get goes to `warnings`.
  CallGrammar(grammar::Builder& builder, const CallFormat& format, const jinja::Value& tools,
              std::vector<std::string>& warnings);

  // Calls in one wrapper.
  grammar::Id group();
  // The same, or a call whose wrapper the model has forgotten.
  grammar::Id tolerated_group();
  // A message of a reply that has channels, from its header on.
  grammar::Id channel_message();

 private:
  struct Tool {
    std::string name;
    grammar::Id arguments;
  };

  grammar::Id marker(std::string_view text);
  grammar::Id spaced(std::vector<grammar::Id> parts);
  grammar::Id id();
  grammar::Id object_body();
  grammar::Id named_body();
  grammar::Id call();

  grammar::Builder& builder_;
  const CallFormat& format_;
  grammar::Id blanks_;
  std::vector<Tool> tools_;
};

}  // namespace khipu
