/* Single-steps a command, and writes the address of each instruction that completes to a file. */
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

static unsigned long long next_address(pid_t child)
{
    struct user_regs_struct registers;
    ptrace(PTRACE_GETREGS, child, NULL, &registers);
    return registers.rip;
}

int main(int count, char **words)
{
    pid_t child = count > 2 ? fork() : -1;
    int status, signal = 0;

    if (!child) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        execv(words[2], words + 2);
        _exit(127);
    }
    FILE *output = fopen(words[1], "w");
    if (child < 0 || !output || waitpid(child, &status, 0) < 0)
        return 126;
    for (unsigned long long address = next_address(child), next;; address = next) {
        int delivered = signal; /* then the step only enters the handler */
        ptrace(PTRACE_SINGLESTEP, child, NULL, (long)signal);
        waitpid(child, &status, 0);
        if (!WIFSTOPPED(status)) {
            fprintf(output, "%llx\n", address);
            return fclose(output) || !WIFEXITED(status) ? 125 : WEXITSTATUS(status);
        }
        next = next_address(child);
        signal = WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
        /* A repeated string instruction stops after each round, and counts once. */
        if (!signal && !delivered && next != address)
            fprintf(output, "%llx\n", address);
    }
}
