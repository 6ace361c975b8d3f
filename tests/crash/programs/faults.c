/* Ends in the way that its argument names. With a second argument, that happens in a thread, beside two
 * others. */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define APART __attribute__((noinline))

struct session {
    long id, visits;
    char history[1 << 20]; /* so large that free() unmaps it */
};

static volatile long depth;
static sem_t started;

/* It overwrites its own return address, and those of its callers. */
APART void copy_name(unsigned long word)
{
    unsigned long name[2];
    static volatile unsigned long *at, *end, filler;

    filler = word;
    for (at = name, end = at + 24; at < end; at++)
        *at = filler;
} /* returns */

APART void greet(unsigned long word)
{
    copy_name(word); /* greets */
    depth++;
}

APART void descend(void);

APART void turn(void)
{
    depth++;
    descend();
    depth--;
}

APART void descend(void)
{
    if (depth >= 0)
        turn();
    depth--;
}

APART void close_session(struct session *session)
{
    free(session); /* frees */
    depth++;
}

APART long visit(struct session *session)
{
    return ++session->visits; /* uses */
}

struct link {
    struct link *volatile next;
};

APART void unlink_node(struct link *link)
{
    free(link);
    depth++;
}

/* free() leaves the node mapped, and puts a scrambled pointer in its first word. */
APART void follow_link(struct link *link)
{
    link->next = link->next->next;
}

APART struct session *find_session(void)
{
    static struct session *volatile none;
    return none;
}

APART void report(int signal)
{
    (void)signal;
    abort();
}

APART void raise_again(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

APART void *fail(void *how)
{
    struct session *volatile session = NULL;
    void (*volatile callback)(void) = (void (*)(void))0x12340;

    if (!strcmp(how, "smash"))
        greet(0x4141414141414141);
    if (!strcmp(how, "redirect"))
        greet(0x414141414141);
    if (!strcmp(how, "overflow"))
        descend();
    if (!strcmp(how, "freed"))
        close_session(session = malloc(sizeof *session));
    if (!strcmp(how, "dangling")) {
        struct link *volatile link = malloc(sizeof *link);
        link->next = link;
        unlink_node(link);
        follow_link(link);
    }
    if (!strcmp(how, "handled"))
        signal(SIGSEGV, report);
    if (!strcmp(how, "raised"))
        signal(SIGSEGV, raise_again);
    if (!strcmp(how, "result"))
        return (void *)find_session()->id; /* finds */
    if (!strcmp(how, "callback"))
        callback(); /* calls back */
    if (!strcmp(how, "abort"))
        abort();
    if (!strcmp(how, "exit"))
        exit(3);
    depth = visit(session); /* visits */
    return NULL;
}

APART void *wait_forever(void *unused)
{
    sem_post(&started);
    pause();
    return unused;
}

APART void *finish_early(void *unused)
{
    return unused;
}

int main(int count, char **words)
{
    pthread_t thread;

    if (count < 3)
        return fail(words[1]) != NULL;
    sem_init(&started, 0, 0);
    pthread_create(&thread, NULL, finish_early, NULL);
    pthread_join(thread, NULL);
    pthread_create(&thread, NULL, wait_forever, NULL);
    sem_wait(&started);
    pthread_create(&thread, NULL, fail, words[1]);
    return pthread_join(thread, NULL);
}
