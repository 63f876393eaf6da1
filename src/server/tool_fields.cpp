#include "server/tool_fields.h"

#include <map>

namespace khipu::server {
namespace {

using Functions = std::map<std::string, jinja::Value>;

Functions read_functions(const Fields& body, std::vector<std::string>& warnings) {
  Functions functions;
  for (const Fields& tool : body.objects("tools")) {
    if (const std::string type = tool.text("type", "function"); type == "function") {
      functions.emplace(tool.object("function").text("name"), tool.whole());
    } else {
      warnings.push_back(
          fmt::format("`{}` is {:.40}, and only functions are offered to the model", tool.path_to("type"), type));
    }
  }
  return functions;
}

// Leaves the functions that the choice allows, and gives its mode.
std::string read_choice(const Fields& body, Functions& functions) {
  if (!body.any("tool_choice").is(jinja::Kind::kDict)) return body.text("tool_choice", "auto");
  const Fields choice = body.object("tool_choice");
  const bool is_list = choice.text("type") == "allowed_tools";
  Functions allowed;
  for (const Fields& tool : is_list ? choice.object("allowed_tools").objects("tools") : std::vector{choice}) {
    if (is_list && tool.text("type", "function") != "function") continue;
    const Fields function = tool.object("function");
    function.require("name");
    const auto found = functions.find(function.text("name"));
    if (found == functions.end()) function.refuse("name", "the name of one of the tools");
    allowed.insert(*found);
  }
  functions = std::move(allowed);
  return is_list ? choice.object("allowed_tools").text("mode", "auto") : "required";
}

}  // namespace

void read_tool_use(const Fields& body, const ChatTemplate& chat_template, Order& order) {
  Functions functions = read_functions(body, order.warnings);
  const std::string mode = read_choice(body, functions);
  if (mode != "auto" && mode != "none" && mode != "required") {
    body.refuse("tool_choice", "auto, none, required or an object");
  }
  order.parallel_calls = body.flag("parallel_tool_calls", true);
  if (functions.empty() || mode == "none") return;
  ReplyFormat& format = order.reply.format;
  format.calls = chat_template.call_format();
  if (!format.calls) {
    order.warnings.emplace_back("`tools`: the chat template has no known format for calls, so any come back as text");
    return;
  }
  jinja::List tools;
  for (auto& function : functions) tools.push_back(std::move(function.second));
  format.tools = jinja::Value(std::move(tools));
  format.calls->single |= !order.parallel_calls;
  format.needs_call = mode == "required";
}

}  // namespace khipu::server
