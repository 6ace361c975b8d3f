/* The child begins inside calls that its own trace never shows. */
#include <sys/wait.h>
#include <unistd.h>

pid_t oddly_named(void)
{
    return fork();
}

int main(void)
{
    return oddly_named() && wait(NULL) < 0;
}
