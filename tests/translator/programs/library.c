/* Built twice, with another ANSWER, to be loaded at the same address. */
int answer(void)
{
    volatile int sum = 0;
#if ANSWER > 1
    for (int i = 1; i < ANSWER; i++)
        sum++;
#endif
    return sum + 1;
}
