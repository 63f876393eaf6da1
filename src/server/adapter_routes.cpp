// Listing the LoRA adapters, and setting their scales.
#include "server/routes.h"

namespace khipu::server {

Output list_adapters(Service& service, const HttpRequest& /*request*/, uint64_t owner) {
  JsonText all = JsonText::array();
  for (size_t id = 0; const float scale : service.adapter_scales.of(owner)) {
    const GgufFile& file = service.model.attached_files().at(id);
    const auto note = [&](const char* key) { return file.metadata().get_or<std::string>(key, ""); };
    all.push(JsonText::object({{"id", id++},
                               {"path", file.source()},
                               {"scale", scale},
                               {"task_name", note("adapter.lora.task_name")},
                               {"prompt_prefix", note("adapter.lora.prompt_prefix")}}));
  }
  return json_output(all);
}

std::unique_ptr<Answer> scale_adapters(const Call& call) {
  AdapterScales& scales = call.service.adapter_scales;
  call.body.require("lora");
  scales.set(call.owner, scales.read(call.body));
  return ready_answer({R"({"success":true})"});
}

}  // namespace khipu::server
