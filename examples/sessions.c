/*
 * A use after free, for docs/guide.md. Idle sessions are freed, but the pointer to the latest one is kept.
 * A session is so large that free() gives its memory back to the kernel, so the next use of it faults.
 */
#include <stdio.h>
#include <stdlib.h>

enum { SESSIONS = 4, BUFFER_SIZE = 1 << 20 };

struct session {
    long visits;
    char buffer[BUFFER_SIZE];
};

static struct session *sessions[SESSIONS], *latest;

static void open_session(int user)
{
    latest = sessions[user] = malloc(sizeof *latest);
    if (!latest)
        exit(1);
    latest->visits = 0;
}

static long visit(struct session *session)
{
    return ++session->visits;
}

static void expire_idle_sessions(void)
{
    for (int user = 0; user < SESSIONS; user++) {
        if (sessions[user]->visits == 0) {
            free(sessions[user]);
            sessions[user] = NULL;
        }
    }
}

int main(void)
{
    for (int user = 0; user < SESSIONS; user++)
        open_session(user);
    visit(sessions[0]);
    expire_idle_sessions();
    printf("%ld\n", visit(latest));
    return 0;
}
