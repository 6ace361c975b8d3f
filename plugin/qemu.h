/* The part of QEMU's plugin interface, version 1, that is used here. Distributions ship no header for it. */
#ifndef PLUGIN_QEMU_H
#define PLUGIN_QEMU_H

#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)

/* Both are valid only during the translation callback. */
struct qemu_block;
struct qemu_instruction;

typedef void qemu_run_callback(unsigned cpu, void *data);
enum { QEMU_NO_REGISTERS };

extern int qemu_plugin_version;
int qemu_plugin_install(uint64_t id, const void *information, int count, char **arguments);

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*)(uint64_t id, struct qemu_block *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_block *, qemu_run_callback *, int flags, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(struct qemu_instruction *, qemu_run_callback *, int flags,
                                            void *data);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t id, void (*)(uint64_t id, unsigned cpu, int64_t number,
                                                                uint64_t, uint64_t, uint64_t, uint64_t,
                                                                uint64_t, uint64_t, uint64_t, uint64_t));
void qemu_plugin_register_vcpu_syscall_ret_cb(uint64_t id, void (*)(uint64_t id, unsigned cpu, int64_t number,
                                                                    int64_t result));

size_t qemu_plugin_tb_n_insns(const struct qemu_block *);
uint64_t qemu_plugin_tb_vaddr(const struct qemu_block *);
struct qemu_instruction *qemu_plugin_tb_get_insn(const struct qemu_block *, size_t index);
size_t qemu_plugin_insn_size(const struct qemu_instruction *);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_instruction *);
const void *qemu_plugin_insn_data(const struct qemu_instruction *);
const char *qemu_plugin_path_to_binary(void);

#pragma GCC visibility pop

#endif
