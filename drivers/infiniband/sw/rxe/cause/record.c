// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/cred.h>
#include <linux/nsproxy.h>
#include <linux/proc_fs.h>
#include <linux/ratelimit.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "cause/record.h"
#include "trace.h"

#define INCIDENT_FILE	"driver/rxe_incidents"
/* There are two rings: one for the outcomes that can come in floods, and one for the others. */
#define RING_SIZE	128
/* A repeat is counted in its earlier entry, if that is among this many of the newest. */
#define LOOK_BACK	32

struct entry {
	struct rxe_incident is;
	struct pid *process;
	kuid_t user;
};

struct rxe_entries {
	unsigned int added[2];
	struct entry all[2 * RING_SIZE];
};

static LIST_HEAD(records);
static size_t record_count;
static DEFINE_MUTEX(records_lock);
static atomic64_t serials;
/* Each kind of ring has its own, so that a flood keeps no failure out of the kernel's log. */
static struct ratelimit_state log_rates[2];

static bool can_flood(enum rxe_outcome outcome)
{
	return outcome >= RXE_OUTCOME_DEFERRED;
}

void rxe_party_init(struct rxe_party *party, struct rxe_record *record, bool is_user)
{
	*party = (struct rxe_party){ .record = record, .user = INVALID_UID, .name = "kernel" };
	if (!is_user)
		return;
	party->process = get_pid(task_tgid(current));
	party->user = current_euid();
	strscpy_pad(party->name, current->group_leader->comm, sizeof(party->name));
}

void rxe_party_destroy(struct rxe_party *party)
{
	put_pid(party->process);
}

/* Root in a container has the host's user ID, but cannot see the host's processes. */
static bool is_own(kuid_t reader, kuid_t user, struct pid *process)
{
	return uid_eq(reader, user) && pid_vnr(process);
}

bool rxe_party_is_visible(const struct rxe_party *party)
{
	return is_own(current_euid(), party->user, party->process) ||
	       ns_capable_noaudit(&init_user_ns, CAP_SYS_ADMIN);
}

static bool is_repeat(const struct entry *entry, const struct rxe_party *party,
		      enum rxe_outcome outcome, const struct rxe_facts *facts)
{
	const struct rxe_facts *first = &entry->is.facts;

	if (first->cause != facts->cause || entry->is.outcome != outcome ||
	    entry->is.qpn != party->qpn || entry->process != party->process ||
	    !uid_eq(entry->user, party->user) || entry->is.session != party->session)
		return false;
	if (outcome < RXE_OUTCOME_FINDING)
		return !memcmp(first, facts, sizeof(*facts));
	/* A fault's first value is its rule. An incident of no QP has its target there. */
	if ((outcome == RXE_OUTCOME_FAULT || !party->qpn) && first->values[0] != facts->values[0])
		return false;
	return first->op == facts->op && !memcmp(first->peer, facts->peer, sizeof(facts->peer));
}

static struct entry *entry_for(const struct rxe_party *party, enum rxe_outcome outcome,
			       const struct rxe_facts *facts)
{
	bool floods = can_flood(outcome);
	struct entry *ring = party->record->entries->all + floods * RING_SIZE, *entry;
	unsigned int *added = &party->record->entries->added[floods];

	lockdep_assert_held(&party->record->lock);

	for (unsigned int age = 1; age <= LOOK_BACK; age++) {
		entry = &ring[(*added - age) % RING_SIZE];
		if (is_repeat(entry, party, outcome, facts))
			return entry;
	}
	entry = &ring[(*added)++ % RING_SIZE];
	put_pid(entry->process);
	*entry = (struct entry){
		.is = { .facts = *facts, .outcome = outcome, .qpn = party->qpn,
			.session = party->session },
		.process = get_pid(party->process),
		.user = party->user,
	};
	memcpy(entry->is.process, party->name, sizeof(entry->is.process));
	return entry;
}

void rxe_report(struct rxe_party *party, enum rxe_outcome outcome, const struct rxe_facts *given)
{
	struct rxe_record *record = party->record;
	struct rxe_facts facts = *given;
	unsigned int cause = facts.cause;
	bool is_new;

	/* A kernel consumer's are kernel addresses. */
	if (!party->process) {
		facts.flags &= ~RXE_FACT_WR_ID;
		facts.wr_id = 0;
		facts.address = 0;
	}
	WRITE_ONCE(party->last_cause, cause);
	rxe_count(record->stats, incidents);
	trace_rxe_incident(record->name, party->qpn, &facts);

	scoped_guard(spinlock_irqsave, &record->lock) {
		struct rxe_incident *incident = &entry_for(party, outcome, &facts)->is;

		incident->serial = atomic64_inc_return(&serials);
		incident->time = ktime_get_real_ns();
		is_new = !incident->count++;
		if (is_new)
			incident->first_serial = incident->serial;
	}
	/* Other users may be able to read the kernel's log, so no key or address goes there. */
	if (is_new && __ratelimit(&log_rates[can_flood(outcome)]))
		pr_debug("%s QP %u: %s (%#x): %s\n", record->name, party->qpn, rxe_cause_name(cause),
			 cause, rxe_cause_summary(cause));
}

void rxe_report_stray(struct rxe_record *record, const struct rxe_facts *facts)
{
	struct rxe_party nobody = { .record = record, .user = INVALID_UID };

	rxe_report(&nobody, RXE_OUTCOME_DROPPED, facts);
}

struct reading {
	const struct file *file;
	bool sees_all;
	u64 after, until;	/* the serials that it wants */
};

static bool take_entry(struct rxe_record *record, unsigned int index, const struct reading *reading,
		       struct rxe_incident *incident)
{
	const struct entry *entry = &record->entries->all[index];

	/* Most have not changed, and need no lock. rxe_report() takes a serial under it. */
	if (READ_ONCE(entry->is.serial) <= reading->after)
		return false;
	guard(spinlock_irqsave)(&record->lock);
	if (entry->is.serial <= reading->after || entry->is.serial > reading->until)
		return false;
	*incident = entry->is;
	incident->pid = pid_vnr(entry->process);
	if (reading->sees_all)
		return true;
	/* A stray packet has neither a process nor the name of a kernel consumer. */
	if (!entry->process && !incident->process[0])
		return record->net == current->nsproxy->net_ns;
	return is_own(reading->file->f_cred->euid, entry->user, entry->process);
}

/* Returns how many it has put into a new @list, or an error. The caller frees the list. */
static ssize_t list_incidents(const struct reading *reading, size_t room,
			      struct rxe_listed_incident **list)
{
	struct rxe_listed_incident listed;
	struct rxe_record *record;
	size_t count = 0;

	guard(mutex)(&records_lock);
	room = min(room, record_count * 2 * RING_SIZE);
	*list = kvmalloc_array(room, sizeof(listed), GFP_KERNEL_ACCOUNT);
	if (!*list)
		return -ENOMEM;
	list_for_each_entry(record, &records, node) {
		strscpy_pad(listed.device, record->name, sizeof(listed.device));
		/* Wait for a report that has taken its serial, and not yet stored it. */
		spin_lock_irq(&record->lock);
		spin_unlock_irq(&record->lock);
		for (unsigned int i = 0; i < ARRAY_SIZE(record->entries->all); i++) {
			if (!take_entry(record, i, reading, &listed.incident))
				continue;
			if (count == room)
				return -EMSGSIZE;
			(*list)[count++] = listed;
		}
	}
	return count;
}

static ssize_t read_incidents(struct file *file, char __user *to, size_t size, loff_t *position)
{
	struct reading reading = {
		.file = file,
		.sees_all = file_ns_capable(file, &init_user_ns, CAP_SYS_ADMIN),
		.after = *position,
		.until = atomic64_read(&serials),
	};
	struct rxe_listed_incident *list;
	ssize_t result;

	if (reading.until == reading.after)
		return 0;
	result = list_incidents(&reading, size / sizeof(*list), &list);
	/* The reader's page may take any time to come in, so no lock is held here. */
	if (result > 0) {
		result *= sizeof(*list);
		if (copy_to_user(to, list, result))
			result = -EFAULT;
	}
	kvfree(list);
	if (result >= 0)
		*position = reading.until;
	return result;
}

static const struct proc_ops incident_ops = {
	.proc_read = read_incidents,
	.proc_lseek = noop_llseek,
};

int rxe_record_init(struct rxe_record *record, const char *name, const struct net *net,
		    struct rxe_stats __percpu *stats)
{
	*record = (struct rxe_record){ .name = name, .net = net, .stats = stats };
	spin_lock_init(&record->lock);
	record->entries = kvzalloc(sizeof(*record->entries), GFP_KERNEL);
	if (!record->entries)
		return -ENOMEM;
	guard(mutex)(&records_lock);
	list_add_tail(&record->node, &records);
	record_count++;
	return 0;
}

void rxe_record_destroy(struct rxe_record *record)
{
	if (!record->entries)
		return;
	scoped_guard(mutex, &records_lock) {
		list_del(&record->node);
		record_count--;
	}
	for (unsigned int i = 0; i < ARRAY_SIZE(record->entries->all); i++)
		put_pid(record->entries->all[i].process);
	kvfree(record->entries);
}

int rxe_records_init(void)
{
	for (int floods = 0; floods < ARRAY_SIZE(log_rates); floods++) {
		ratelimit_state_init(&log_rates[floods], 5 * HZ, floods ? 10 : 50);
		/* Otherwise it would warn of what it has suppressed, even with debugging off. */
		ratelimit_set_flags(&log_rates[floods], RATELIMIT_MSG_ON_RELEASE);
	}
	if (IS_ENABLED(CONFIG_PROC_FS) && !proc_create(INCIDENT_FILE, 0444, NULL, &incident_ops))
		return -ENOMEM;
	return 0;
}

void rxe_records_exit(void)
{
	remove_proc_entry(INCIDENT_FILE, NULL);
}
