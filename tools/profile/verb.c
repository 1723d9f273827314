/* The verb `profile`: what Triton's code asks of memory, counted on the model of the GPU. */
#include "session/journal.h"
#include "session/model/profile.h"
#include "tools/profile/report.h"

static void keep_launch(Session *session, json_t *launch) {
    json_t *launches = session_tool_state(session);
    journal_add(session, json_pack("{sO}", "profile", launch));
    pthread_mutex_lock(&session->lock);
    session->has_lost_findings |= json_array_append(launches, launch) != 0;
    pthread_mutex_unlock(&session->lock);
}

static void collect_launch(Session *session, json_t *entry) {
    if (json_object_get(entry, "profile"))
        keep_launch(session, json_object_get(entry, "profile"));
}

static bool profile_launch(Session *session, Launch *launch, Diagnostic *error) {
    json_t *json = model_profile_json(session, launch, false, error);
    if (!json)
        return false;
    if (*launch->file)
        json_object_set_new(json, "case", report_json_text(launch->file));
    keep_launch(session, json);
    json_decref(json);
    return true;
}

static bool finish_profile(Session *session, json_t *document, Diagnostic *error) {
    json_t *launches = session_tool_state(session);
    if (!session->options.quiet)
        profile_print(session, launches);
    return json_object_set(document, "launches", launches) == 0 || out_of_memory(error);
}

static void *create_launches(Session *session) {
    (void)session;
    return json_array();
}

static void free_launches(void *launches) { json_decref(launches); }

const Tool PROFILE_TOOL = {"profile",      profile_launch,  finish_profile,
                           collect_launch, create_launches, free_launches};
