// What answers each route. They throw to refuse a request.
#pragma once

#include "server/errors.h"
#include "server/service.h"

namespace khipu::server {

using Route = std::unique_ptr<Answer>(const Call& call);

// native_routes.cpp
Route complete, infill;
// openai_routes.cpp
Route complete_chat, complete_text;
// responses_routes.cpp
Route create_response;
// anthropic_routes.cpp
Route create_message, count_message_tokens;
// text_routes.cpp
Route tokenize, detokenize, apply_template, count_chat_tokens;
// embedding_routes.cpp
Route embed_for_openai, embed, rerank;
// slot_routes.cpp
Route act_on_slot;

// status_routes.cpp. These are quick, and are answered whatever the workers are doing.
using StatusRoute = Output(Service& service, const HttpRequest& request, uint64_t owner);
StatusRoute health, models, properties, list_slots, metrics;

// adapter_routes.cpp
StatusRoute list_adapters;
Route scale_adapters;
// page_routes.cpp
StatusRoute page, page_file, lead_to_page;
Route show_cache;

// shelf_routes.cpp
class Shelf;
using ShelfRoute = Output(Shelf& shelf, const Fields& body);
ShelfRoute shelf_health, list_shelf, shelf_properties, load_model, unload_model;

}  // namespace khipu::server
