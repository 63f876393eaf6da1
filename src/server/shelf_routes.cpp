// The routes that a server of several models answers itself.
#include "server/routes.h"
#include "server/shelf.h"

namespace khipu::server {

Output list_shelf(Shelf& shelf, const Fields& /*body*/) {
  JsonText all = JsonText::array();
  for (const std::string& name : shelf.options().list()) {
    const Shelf::Status status = shelf.status_of(name);
    JsonText described = JsonText::object({{"value", status.value}});
    if (status.failed) described.add("failed", true);
    all.push(JsonText::object(
        {{"id", name}, {"object", "model"}, {"created", 0}, {"owned_by", "llamacpp"}, {"status", described}}));
  }
  return json_output(JsonText::object({{"object", "list"}, {"data", all}}));
}

Output shelf_properties(Shelf& shelf, const Fields& /*body*/) {
  return json_output(JsonText::object({{"role", "router"},
                                       {"max_instances", shelf.options().max_loaded},
                                       {"models_autoload", shelf.options().autoload},
                                       {"build_info", Service::build()}}));
}

Output shelf_health(Shelf& /*shelf*/, const Fields& /*body*/) { return {R"({"status":"ok"})"}; }

Output load_model(Shelf& shelf, const Fields& body) {
  shelf.load(body.text("model"));
  return {R"({"success":true})"};
}

Output unload_model(Shelf& shelf, const Fields& body) {
  shelf.unload(body.text("model"));
  return {R"({"success":true})"};
}

}  // namespace khipu::server
