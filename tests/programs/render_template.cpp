// Renders templates for tests/test_templates.py. Standard input is a JSON list of jobs, and each gets a line of JSON.
//
//   {"template", "variables"}                          Jinja alone; strings in the variables are the caller's
//   {"template", "request", "bos_token", "eos_token"}  a chat request, with the fix-ups
//   {"name", "request", "bos_token", "eos_token"}      the same, in a named format
//
// The answer is {"text", "caller": [each run of the caller's bytes], "warnings"}, or {"error"}.
#include "base/files.h"
#include "chat/chat_template.h"
#include "chat/prompt.h"
#include "jinja/json.h"

namespace khipu::jinja {
namespace {

std::string source_of(const Value& job) {
  return job.field("name").truthy() ? template_text(job.field("name").bytes()) : job.field("template").bytes();
}

Text render_request(const Value& job) {
  const Value body = job.field("request");
  ChatRequest request{.messages = body.field("messages").items(), .tools = body.field("tools")};
  if (body.field("chat_template_kwargs").truthy()) request.variables = body.field("chat_template_kwargs").entries();
  return ChatTemplate({"the template", source_of(job), job.field("bos_token").bytes(), job.field("eos_token").bytes()})
      .render(request);
}

Dict answer(const Value& job) try {
  const Template compiled(source_of(job));
  const Text text =
      job.field("request").truthy() ? render_request(job) : compiled.render(job.field("variables").entries());
  List caller;
  for (const Text::Range& range : text.caller_ranges()) caller.emplace_back(text.part(range.begin, range.end));
  List warnings;
  for (const std::string& warning : compiled.warnings()) warnings.push_back(Value::string(warning));
  return {{Value::string("text"), Value(text)},
          {Value::string("caller"), Value(caller)},
          {Value::string("warnings"), Value(warnings)}};
} catch (const Error& error) {
  return {{Value::string("error"), Value::string(error.what())}};
}

}  // namespace
}  // namespace khipu::jinja

int main() try {
  using namespace khipu::jinja;
  const Value jobs = from_json(khipu::read_file("/dev/stdin"), Origin::kCaller, "standard input");
  for (const Value& job : jobs.items()) fmt::print("{}\n", to_json(Value(answer(job)), {.ascii = true}).bytes());
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
