/* Compiled for other machines, for their .eh_frame, and as a library with stubs and an inlined function. */
int callee(char *room);

static int leaf(int value)
{
    return value + 1;
}

int variable_frame(int size)
{
    char room[size];
    return size > 9 ? callee(room) + 1 : 0;
}

int wide_frame(void)
{
    char room[70000];
    return leaf(callee(room));
}
