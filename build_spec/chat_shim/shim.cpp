// A C interface to llama.cpp's common/chat, with JSON in and out. It is for one thread.
// Each answer lasts until the next call. A failure's answer is {"error": "..."}.

#include "chat-tts-norm.h"
#include "chat.h"
#include "log.h"

#include <map>
#include <memory>

#ifdef _WIN32
#define EXPORTED extern "C" __declspec(dllexport)
#else
#define EXPORTED extern "C" __attribute__((visibility("default")))
#endif

namespace {

using json = common_json;

common_chat_templates_ptr last_template;
std::string last_source;
std::map<int, common_chat_parser_params> parsers;

struct speech_template {
    std::string source;
    jinja::program program;
    std::shared_ptr<common_tts_dicts> dictionaries = std::make_shared<common_tts_dicts>();
};
std::map<int, speech_template> speech_templates;

template <typename Work> const char * answer(Work work) {
    static std::string text;
    // Its messages would quote the reply.
    common_log_set_verbosity_thold(-1);
    try {
        text = work().dump_safe();
    } catch (const std::exception & error) {
        text = json{{"error", error.what()}}.dump_safe();
    }
    return text.c_str();
}

// Working out how a template writes its calls takes far longer than applying it.
const common_chat_templates * template_of(const json & request) {
    const std::string source = request.at("template");
    if (source != last_source) {
        // With an end token after a call, it would take Mistral's [ARGS] for a part of the name.
        last_template = common_chat_templates_init(nullptr, source, "", "");
        last_source = source;
    }
    return last_template.get();
}

common_chat_params apply(const json & request) {
    common_chat_templates_inputs inputs;
    inputs.messages = common_chat_msgs_parse_oaicompat(request.at("messages"));
    inputs.tools = common_chat_tools_parse_oaicompat(request.at("tools"));
    inputs.tool_choice = common_chat_tool_choice_parse_oaicompat(request.at("tool_choice"));
    inputs.parallel_tool_calls = request.at("parallel_tool_calls").get<bool>();
    inputs.enable_thinking = request.at("enable_thinking").get<bool>();
    inputs.reasoning_format = COMMON_REASONING_FORMAT_DEEPSEEK;
    for (const auto & [name, value] : request.at("variables").items()) {
        inputs.chat_template_kwargs[name] = value.dump();
    }
    return common_chat_templates_apply(template_of(request), inputs);
}

// A node of the parser as [kind, ...], from which Pannier makes the grammar for calls.
struct describe_node {
    using id = common_peg_parser_id;

    static json ref(id node) { return node == COMMON_PEG_INVALID_PARSER_ID ? json() : json(node); }

    json operator()(const common_peg_literal_parser & p) { return json::array({"literal", p.literal}); }
    json operator()(const common_peg_sequence_parser & p) { return json::array({"sequence", p.children}); }
    json operator()(const common_peg_choice_parser & p) { return json::array({"choice", p.children}); }
    json operator()(const common_peg_repetition_parser & p) {
        return json::array({"repeat", p.child, p.min_count, p.max_count});
    }
    json operator()(const common_peg_any_parser &) { return json::array({"any"}); }
    json operator()(const common_peg_space_parser &) { return json::array({"space"}); }
    json operator()(const common_peg_chars_parser & p) {
        json ranges = json::array();
        for (const auto & range : p.ranges) {
            ranges.push_back(json::array({range.start, range.end}));
        }
        return json::array({"characters", ranges, p.negated, p.min_count, p.max_count});
    }
    json operator()(const common_peg_string_parser & p) { return json::array({"string", std::string(1, p.delimiter)}); }
    json operator()(const common_peg_until_parser & p) {
        json branches = json::array();
        for (const auto & branch : p.branches) {
            branches.push_back(json::array({branch.delimiter, ref(branch.rest)}));
        }
        return json::array({"until", branches, p.include, p.optional, ref(p.content)});
    }
    json operator()(const common_peg_schema_parser & p) { return json::array({"group", p.child}); }
    json operator()(const common_peg_rule_parser & p) {
        return json::array({"rule", p.name, p.child, p.trigger, ref(p.start)});
    }
    json operator()(const common_peg_atomic_parser & p) { return json::array({"group", p.child}); }
    json operator()(const common_peg_tag_parser & p) { return json::array({"tag", p.tag, p.child}); }
    json operator()(const common_peg_gbnf_parser & p) { return json::array({"lenient", p.child, p.grammar}); }
    json operator()(const common_peg_and_parser & p) { return json::array({"lookahead", p.child}); }
    // Negative lookaheads, the text's two ends, and tokens, which a parser without a vocabulary lacks.
    template <typename Other> json operator()(const Other &) { return json::array({"empty"}); }
};

} // namespace

// Keeps a parser for replies to the request under this number, and describes it.
EXPORTED const char * pannier_chat_open(int number, const char * request_json) {
    return answer([&] {
        const json request = json::parse(request_json);
        common_chat_params params = apply(request);
        json nodes = json::array(), triggers = json::array();
        for (size_t id = 0; id < params.parser.size(); id++) {
            nodes.push_back(std::visit(describe_node{}, params.parser.get(id)));
        }
        for (const auto & trigger : params.grammar_triggers) {
            triggers.push_back(json::array({trigger.type == COMMON_GRAMMAR_TRIGGER_TYPE_WORD, trigger.value}));
        }
        json description = {
            {"capabilities", common_chat_templates_get_caps(template_of(request))},
            {"generation_prompt", params.generation_prompt},
            {"thinking_start", params.thinking_start_tag},
            {"thinking_ends", params.thinking_end_tags},
            {"marks", params.preserved_tokens},
            {"stops", params.additional_stops},
            {"triggers", triggers},
            {"nodes", nodes},
            {"root", describe_node::ref(params.parser.root())},
        };
        parsers[number].format = params.format;
        parsers[number].parser = std::move(params.parser);
        return description;
    });
}

EXPORTED void pannier_chat_close(int number) {
    parsers.erase(number);
    speech_templates.erase(number);
}

// The text begins with the generation prompt. What the parser cannot read comes back as "unread".
EXPORTED const char * pannier_chat_parse(int number, const char * data, size_t size, bool is_partial) {
    return answer([&] {
        const common_chat_parser_params & params = parsers.at(number);
        const std::string text(data, size);
        // common_chat_parse does not say where it gave up.
        common_peg_parse_context context(text, COMMON_PEG_PARSE_FLAG_LENIENT);
        const common_peg_parse_result result = params.parser.parse(context);
        const size_t end = result.need_more_input() ? size : std::min(result.end, size);
        const common_chat_msg message =
            common_chat_parse(common_chat_input(text.substr(0, end)), is_partial, params);
        json calls = json::array();
        for (const auto & call : message.tool_calls) {
            calls.push_back(json::array({call.name, call.arguments}));
        }
        return json{
            {"reasoning", message.reasoning_content},
            {"text", message.content},
            {"calls", calls},
            {"unread", text.substr(end)},
        };
    });
}

// Keeps a voice's "tts" template under this number. It turns text into what the voice reads.
EXPORTED const char * pannier_speech_open(int number, const char * source) {
    return answer([&] {
        const auto tokens = jinja::lexer().tokenize(source);
        speech_templates[number].program = jinja::parse_from_tokens(tokens);
        speech_templates[number].source = tokens.source;
        return json::object();
    });
}

// This library does not link the engine, so the caller lends it the function that reads a GGUF's arrays.
using read_item = const char * (*)(const void * model, const char * key, int32_t index);

EXPORTED const char * pannier_speech_add_dictionary(
    int number, const char * name, int32_t count, read_item read, const void * model) {
    return answer([&] {
        common_tts_dict & dictionary = (*speech_templates.at(number).dictionaries)[name];
        const std::string prefix = std::string("tokenizer.tts_dict.") + name;
        for (const auto & [key, items] :
             {std::pair{prefix + ".keys", &dictionary.keys}, std::pair{prefix + ".values", &dictionary.values}}) {
            items->reserve(count);
            for (int32_t index = 0; index < count; index++) {
                const char * item = read(model, key.c_str(), index);
                if (!item) {
                    throw std::runtime_error(key + " is incomplete");
                }
                items->emplace_back(item);
            }
        }
        return json::object();
    });
}

// The engine's letter-to-sound model, for words that the dictionaries lack.
using guess_sounds = int32_t (*)(const void * projector, const char * word, char * sounds, size_t size);

EXPORTED const char * pannier_speech_render(
    int number, const char * variables_json, guess_sounds guess, const void * projector) {
    return answer([&] {
        const speech_template & speech = speech_templates.at(number);
        jinja::context context(speech.source);
        common_chat_tts_norm_add_builtins(context, speech.dictionaries, [&](const std::string & word) {
            std::string sounds(1024, '\0');
            sounds.resize(std::max(0, guess(projector, word.c_str(), sounds.data(), sounds.size())));
            return sounds;
        });
        jinja::global_from_json(context, json::parse(variables_json), false);
        const auto parts = jinja::runtime(context).execute(speech.program);
        return json{{"prompt", jinja::runtime::gather_string_parts(parts)->as_string().str()}};
    });
}
