#include "supervise/loopback.h"

#include <arpa/nameser.h>
#include <ctype.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <sys/socket.h>

#include "base/text.h"
#include "report/hints/hints.h"

/* The command decides how many packets there are, and must not keep the loop from its other work.
 */
enum { PACKETS_PER_TURN = 64, PACKETS_OF_BUSY_JOB = 1000 };

static struct sighting *find_sighting(const struct loopback *loopback, uint16_t port,
                                      const char *name)
{
    for (size_t i = 0; loopback->sightings && i < MAX_SIGHTINGS; i++)
        if (loopback->sightings[i].port == port && same(loopback->sightings[i].name, name))
            return &loopback->sightings[i];
    return NULL;
}

static void add_sighting(struct loopback *loopback, struct arena *arena, uint16_t port,
                         const char *name)
{
    if (!loopback->sightings)
        loopback->sightings = arena_alloc(arena, MAX_SIGHTINGS * sizeof *loopback->sightings);
    struct sighting *oldest = loopback->sightings;
    for (size_t i = 1; i < MAX_SIGHTINGS; i++)
        if (loopback->sightings[i].moment < oldest->moment)
            oldest = &loopback->sightings[i];
    struct sighting *place = find_sighting(loopback, port, name) ?: oldest;
    *place = (struct sighting){clock_now(), port};
    memccpy(place->name, name, '\0', MAX_NAME);
}

/* The name that a DNS query asks about, in lower case. */
static bool read_dns_query(const unsigned char *query, size_t size, char name[MAX_NAME + 1])
{
    size_t at = NS_HFIXEDSZ, length = 0;
    for (; at < size && query[at]; name[length++] = '.') {
        size_t end = at + 1 + query[at];
        if (query[at] > NS_MAXLABEL || end >= size || end - NS_HFIXEDSZ > MAX_NAME)
            return false;
        for (at++; at < end; at++) {
            if (!isalnum(query[at]) && query[at] != '-' && query[at] != '_')
                return false;
            name[length++] = (char)tolower(query[at]);
        }
    }
    if (!length || at + 1 + NS_QFIXEDSZ > size)
        return false;
    name[length - 1] = '\0';
    /* Programs ask for an address's name only to print it, and do without. */
    return query[at + 1] || query[at + 2] != ns_t_ptr;
}

/* No name server listens inside, so the kernel returns each query in an error message. */
static void read_icmp(struct loopback *loopback, int icmp, struct arena *arena)
{
    struct {
        struct iphdr ip;
        struct icmphdr icmp;
        struct iphdr returned_ip;
        struct udphdr udp;
        unsigned char query[NS_PACKETSZ];
    } packet;
    const ssize_t head = sizeof packet - sizeof packet.query;
    ssize_t size;
    char name[MAX_NAME + 1];
    for (int i = 0; i < PACKETS_PER_TURN && (size = recv(icmp, &packet, sizeof packet, 0)) > 0; i++)
        if (size > head && packet.icmp.type == ICMP_DEST_UNREACH &&
            ntohs(packet.udp.dest) == NS_DEFAULTPORT &&
            read_dns_query(packet.query, (size_t)(size - head), name))
            add_sighting(loopback, arena, 0, name);
}

/* Passes the resets that refuse a connection, and perhaps the packets that accept one. */
static void filter_tcp(int tcp, bool wants_accepts)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LDX | BPF_B | BPF_MSH, 0), /* the size of the IP header */
        BPF_STMT(BPF_LD | BPF_B | BPF_IND, offsetof(struct tcphdr, th_flags)),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, TH_SYN | TH_RST | TH_ACK),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TH_SYN | TH_ACK, wants_accepts ? 3 : 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TH_RST | TH_ACK, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_IND, offsetof(struct tcphdr, th_seq)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, UINT16_MAX),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    struct sock_fprog program = {COUNT(steps), steps};
    setsockopt(tcp, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program);
}

/* The filter comes with the first packet, so that a run without any does not pay for it. */
static void read_tcp(struct loopback *loopback, int tcp, struct arena *arena)
{
    struct {
        struct iphdr ip;
        struct tcphdr tcp;
    } packet;
    for (int i = 0; i < PACKETS_PER_TURN && recv(tcp, &packet, sizeof packet, 0) > 0; i++) {
        if (loopback->packets == 0 || loopback->packets == PACKETS_OF_BUSY_JOB)
            filter_tcp(tcp, loopback->packets == 0);
        loopback->packets += loopback->packets <= PACKETS_OF_BUSY_JOB;
        if (packet.ip.ihl != sizeof packet.ip / 4 || !packet.tcp.ack)
            continue;

        uint16_t port = ntohs(packet.tcp.source);
        struct sighting *refused = find_sighting(loopback, port, "");
        if (packet.tcp.rst && packet.tcp.seq == 0)
            add_sighting(loopback, arena, port, "");
        else if (packet.tcp.syn && refused)
            refused->moment = 0; /* the command was waiting for a server of its own */
    }
}

void loopback_watch(struct loopback *loopback, const struct sandbox *sandbox, struct loop *loop)
{
    loop_watch(loop, &loopback->icmp_event, sandbox->icmp, POLLIN);
    loop_watch(loop, &loopback->tcp_event, sandbox->tcp, POLLIN);
}

void loopback_serve(struct loopback *loopback, const struct sandbox *sandbox, struct arena *arena,
                    bool is_last)
{
    if (loop_take(&loopback->icmp_event) || is_last)
        read_icmp(loopback, sandbox->icmp, arena);
    if (loop_take(&loopback->tcp_event) || is_last)
        read_tcp(loopback, sandbox->tcp, arena);
}

void loopback_report(struct loopback *loopback, const struct plan *plan, const string_list *argv,
                     int64_t since, struct result *result)
{
    for (size_t i = 0; loopback->sightings && i < MAX_SIGHTINGS; i++) {
        const struct sighting *sighting = &loopback->sightings[i];
        if (sighting->moment >= since && sighting->name[0])
            hint_at_lookup(plan, argv, sighting->name, result);
        else if (sighting->moment >= since)
            hint_at_port(sighting->port, result);
    }
    if (loopback->packets > PACKETS_OF_BUSY_JOB)
        loopback->packets = 0;
}
