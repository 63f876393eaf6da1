#include "base/log.h"
#include "cli/serve_flags.h"

namespace khipu {
namespace {

struct Foreign {
  const char* names;
  const char* value = "";
  const char* variable = "";  // after LLAMA_ARG_
  const char* bare_value = "";
};

void add_all(Flags& flags, const std::string& help, std::initializer_list<Foreign> all,
             const std::function<void(const std::string& name, const std::string& value)>& react) {
  for (const Foreign& flag : all) {
    const std::string variable = *flag.variable == 0 ? "" : fmt::format("LLAMA_ARG_{}", flag.variable);
    flags.add_setter({flag.names, flag.value, help, variable, "", flag.bare_value},
                     [react, names = split_list(flag.names)](const std::string& value) {
                       const std::string& name = value == "false" ? names.back() : names.front();
                       react(name.substr(name.find('-')), value);
                     });
  }
}

void accept(Flags& flags, const std::string& reason, std::initializer_list<Foreign> all) {
  add_all(flags, reason, all,
          [reason](const std::string& name, const std::string&) { log_info("{} has no effect: {}", name, reason); });
}

// A value that turns the thing off is accepted.
void refuse(Flags& flags, const std::string& remedy, std::initializer_list<Foreign> all) {
  add_all(flags, remedy, all, [remedy](const std::string&, const std::string& value) {
    if (value != "false" && value != "-1") fail("this is not supported: {}", remedy);
  });
}

}  // namespace

void add_server_compatibility_flags(Flags& flags) {
  flags.group("Not supported");
  refuse(flags, "put a proxy in front of the server for TLS",
         {{"--ssl-key-file", "FILE", "SSL_KEY_FILE"}, {"--ssl-cert-file", "FILE", "SSL_CERT_FILE"}});
  refuse(flags, "only text is read",
         {{"-mm,--mmproj", "FILE", "MMPROJ"},
          {"-mmu,--mmproj-url", "URL", "MMPROJ_URL"},
          {"--media-path", "FOLDER"},
          {"--vision-gemma-4b-default,--vision-gemma-12b-default"}});
  refuse(flags, "all models take the server's flags", {{"--models-preset", "FILE", "MODELS_PRESET"}});
  refuse(flags, "a model is unloaded only to make room for another", {{"--sleep-idle-seconds", "N"}});
  refuse(flags, "name the model with -m or -hf",
         {{"-mu,--model-url", "URL", "MODEL_URL"}, {"-dr,--docker-repo", "NAME", "DOCKER_REPO"}});
  refuse(flags, "a model runs on one machine", {{"--rpc", "SERVERS", "RPC"}});
  refuse(flags, "merge it into the model first", {{"--control-vector,--control-vector-scaled", "FILE"}});
  refuse(flags, "the server runs no tools and serves no files",
         {{"--path", "FOLDER", "STATIC_PATH"},
          {"--tools", "LIST", "TOOLS"},
          {"--tools-runtime", "NAME"},
          {"--mcp-servers-config,--mcp-servers-json", "VALUE"},
          {"-ag,--agent,!-no-ag,!--no-agent", "", "AGENT"},
          {"--ui-mcp-proxy,--webui-mcp-proxy,!--no-ui-mcp-proxy,!--no-webui-mcp-proxy"}});
  refuse(flags, "choose from the samplers in --samplers", {{"--adaptive-target", "X"}});
  refuse(flags, "replies never show control tokens; `return_tokens` gives their ids", {{"-sp,--special"}});
  refuse(flags, "prompts are never logged", {{"--log-prompts-dir", "FOLDER"}});
  refuse(flags, "give each server a port of its own", {{"--reuse-port", "", "REUSE_PORT"}});
  refuse(flags, "give --reasoning-format none",
         {{"--skip-chat-parsing,!--no-skip-chat-parsing", "", "SKIP_CHAT_PARSING"}});

  flags.group("Accepted for llama-server's command lines, with no effect");
  accept(flags, "--memory limits the cache, together with all else",
         {{"-cram,--cache-ram", "MIB", "CACHE_RAM"},
          {"--cache-idle-slots,!--no-cache-idle-slots"},
          {"-dt,--defrag-thold", "N"}});
  accept(flags, "threads are placed by the system",
         {{"-C,--cpu-mask,-Cr,--cpu-range,-Cb,--cpu-mask-batch,-Crb,--cpu-range-batch", "CPUS"},
          {"--cpu-strict,--cpu-strict-batch,--prio-batch,--poll-batch", "N"}});
  accept(flags, "one thread serves all connections", {{"--threads-http", "N", "THREADS_HTTP"}});
  accept(flags, "an op runs where its weights are, and sampling on the CPU",
         {{"--no-host"}, {"--op-offload,!--no-op-offload"}, {"-bs,--backend-sampling"}});
  accept(flags, "only text is read",
         {{"--mmproj-auto,!--no-mmproj-auto"},
          {"--mmproj-offload,!--no-mmproj-offload"},
          {"--image-min-tokens,--image-max-tokens,--mtmd-batch-max-tokens", "N"}});
  accept(flags, "the log has one form",
         {{"--log-colors", "on|off|auto", "", "on"},
          {"--log-prefix,!--no-log-prefix"},
          {"--log-timestamps,!--no-log-timestamps"},
          {"--perf,!--no-perf"}});
  accept(flags, "the web page keeps its settings in the browser",
         {{"--ui-config,--webui-config,--ui-config-file,--webui-config-file", "VALUE"}});
  accept(flags, "the template decides what becomes of reasoning",
         {{"--reasoning-preserve,!--no-reasoning-preserve"}, {"--reasoning-budget-message", "TEXT"}});
  accept(flags, "there is nothing for it to change",
         {{"--props"}, {"--check-tensors"}, {"--adaptive-decay", "X"}, {"-e,--escape,!--no-escape"}});
  accept(
      flags, "a draft model runs as the model does, and shares its cache",
      {{"-cd,--ctx-size-draft,--spec-draft-n-ubatch", "N"},
       {"--spec-draft-type-k,-ctkd,--cache-type-k-draft,--spec-draft-type-v,-ctvd,--cache-type-v-draft", "TYPE"},
       {"--spec-draft-threads,-td,--threads-draft,--spec-draft-threads-batch,-tbd,--threads-batch-draft", "N"},
       {"--spec-draft-ngl,-ngld,--gpu-layers-draft,--n-gpu-layers-draft", "N"},
       {"--spec-draft-n-cpu-moe,-ncmoed,--n-cpu-moe-draft", "N"},
       {"--spec-draft-device,-devd,--device-draft,--spec-draft-override-tensor,-otd,--override-tensor-draft", "LIST"},
       {"--spec-draft-cpu-moe,-cmoed,--cpu-moe-draft"}});
  accept(flags, "drafts are as long as pays, by how often they were right",
         {{"--spec-default"},
          {"-lcs,--lookup-cache-static,-lcd,--lookup-cache-dynamic", "FILE"},
          {"--spec-draft-p-min,--draft-p-min,--spec-draft-p-split,--draft-p-split", "P"},
          {"--spec-ngram-size-n,--spec-ngram-size-m,--spec-ngram-min-hits,--spec-ngram-simple-min-hits", "N"},
          {"--spec-ngram-mod-n-min,--spec-ngram-mod-n-max,--spec-ngram-mod-n-match", "N"},
          {"--spec-ngram-map-k-size-n,--spec-ngram-map-k-size-m,--spec-ngram-map-k-min-hits", "N"},
          {"--spec-ngram-map-k4v-size-n,--spec-ngram-map-k4v-size-m,--spec-ngram-map-k4v-min-hits", "N"}});
}

}  // namespace khipu
