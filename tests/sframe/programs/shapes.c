/* Functions whose frames differ in shape. It needs no headers, so that it compiles for any machine. */
int puts(const char *text);
unsigned long strlen(const char *text);
int toupper(int letter);
int getchar(void);

#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

__attribute__((noinline)) int leaf(int value)
{
    return value * 3;
}

__attribute__((noinline)) int wide_frame(int value)
{
    char room[70000];
    KEEP(room);
    return leaf(value) + room[value];
}

__attribute__((noinline)) int variable_frame(int value)
{
    char room[value];
    KEEP(room);
    return puts(room) + 1;
}

__attribute__((noinline)) int realigned(int value)
{
    _Alignas(64) char aligned[64];
    char room[value];
    KEEP(aligned);
    KEEP(room);
    return puts(aligned) + (int)strlen(room);
}

/* Its rows need starts of four bytes. */
__attribute__((noinline)) int long_body(int value)
{
    char room[200];
    KEEP(room);
    __asm__ volatile(".skip 70000");
    return toupper(value) + room[1];
}

__attribute__((noinline)) int two_exits(int value)
{
    if (value < 3)
        return value;
    int first = getchar();
    if (first > 5)
        return leaf(first) + value;
    return getchar() + first + value;
}

int main(int count, char **words)
{
    return wide_frame(count) + variable_frame(count) + realigned(count) + long_body(count) +
           two_exits(count) + !words;
}
