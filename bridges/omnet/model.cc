// A store-and-forward network for OMNeT++ 6 that speaks the file protocol of docs/routing-simulators.md.
// Nodes send, queue and forward; the ledger reads the files, keeps the score and writes Delay.txt.

#include <omnetpp.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <fstream>
#include <string>
#include <vector>

using namespace omnetpp;

namespace {

const int LARGEST_BITS = 50000;
const int SPLIT_HOPS = 10000;  // or a packet of no length would circle a certain loop for ever in no time

const double GOLDEN = 0.6180339887498949;  // its multiples fall evenly between whole numbers
const double LATEST_START = 1000;  // seconds: one over the least rate

// Also the order of events at equal times: a freed slot, a new packet, a packet from a link.
enum Event { SENT = -2, CREATION = -1, ARRIVAL = 0 };

struct Datagram : cPacket {
    int source = 0, goal = 0, hopsLeft = 0;
};

struct Timer : cMessage {
    int subject;  // a port, or a destination
    Timer(Event event, int subject) : cMessage(nullptr, event), subject(subject) { setSchedulingPriority(event); }
};

// OMNeT++ 4 cut durations to whole picoseconds where 6 rounds them; this keeps to the recorded runs.
simtime_t truncated(double seconds) { return SimTime::fromRaw(static_cast<int64_t>(seconds * SimTime::getScale())); }

}  // namespace

class Ledger : public cSimpleModule {
  public:
    int nodes = 0, queueLimit = 0;
    bool split = false, multipath = false, spreadStarts = false;
    std::vector<double> rate, route;  // by node * nodes + destination; under multipath, route by port * nodes + destination
    std::vector<int> firstPort;  // of each node, in the count over all nodes' ports

    bool timeIsUp() const { return simTime() > duration; }
    void drop() { dropped += simTime() > warmUp; }
    void offer(int port, int64_t bits) { offered[port] += simTime() > warmUp ? bits : 0; }

    // When a flow starts: at 1 / rate, or spread over a span as long. A slow flow's span begins after the warm-up.
    simtime_t firstPacket(int pair) const {
        double period = 1 / rate[pair];
        if (!spreadStarts) return truncated(period);
        double begin = period >= warmUp.dbl() ? warmUp.dbl() : 0;
        double span = std::min(period, LATEST_START - warmUp.dbl());
        return truncated(begin + span * std::fmod(pair * GOLDEN, 1.0));
    }

    void deliver(const Datagram& packet) {
        if (simTime() > warmUp) {
            total[packet.source * nodes + packet.goal] += (simTime() - packet.getCreationTime()).dbl();
            delivered[packet.source * nodes + packet.goal]++;
        }
    }

  protected:
    void initialize() override {
        nodes = par("nodes");
        queueLimit = par("queueLimit");
        split = par("split");
        spreadStarts = par("spreadStarts");
        warmUp = par("warmUp");
        duration = par("duration");
        multipath = par("multipath");
        firstPort.assign(1, 0);
        for (int node = 0; node < nodes; node++)
            firstPort.push_back(firstPort.back() + getParentModule()->getSubmodule("node", node)->gateSize("port"));
        rate = read("Traffic.txt", nodes);
        route = multipath ? read("Multipath.txt", firstPort.back()) : read(split ? "Balancing.txt" : "Routing.txt", nodes);
        offered.assign(firstPort.back(), 0);
        total.assign(rate.size(), 0);
        delivered.assign(rate.size(), 0);
    }

    void finish() override {
        std::ofstream file(path("Delay.txt"));
        for (int pair = 0; pair < nodes * nodes; pair++)
            file << (pair / nodes == pair % nodes ? -1 : delivered[pair] ? total[pair] / delivered[pair] : INFINITY) << ',';
        file << std::floor(dropped / duration.dbl()) << ",\n" << std::flush;
        if (!file) throw cRuntimeError("Cannot write %s", path("Delay.txt").c_str());
        if (!multipath) return;
        std::ofstream loads(path("Load.txt"));
        double seconds = (duration - warmUp).dbl();
        loads.precision(12);
        loads << dropped / seconds;
        for (double bits : offered) loads << ',' << bits / seconds;
        if (!(loads << std::endl)) throw cRuntimeError("Cannot write %s", path("Load.txt").c_str());
    }

  private:
    simtime_t warmUp, duration;
    std::vector<double> total, delivered, offered;
    double dropped = 0;

    std::string path(const char *name) { return par("folderName").stdstringValue() + name; }

    std::vector<double> read(const char *name, int rows) {
        std::ifstream file(path(name));
        std::vector<double> values;
        for (double value; file >> value; file.ignore()) values.push_back(value);
        if (values.size() != static_cast<size_t>(rows * nodes))
            throw cRuntimeError("%s has %zu values, not %d", path(name).c_str(), values.size(), rows * nodes);
        return values;
    }
};

class Node : public cSimpleModule {
  public:
    ~Node() override {
        for (Timer *timer : timers) cancelAndDelete(timer);
        for (auto& queue : waiting)
            for (Datagram *packet : queue) delete packet;
    }

  protected:
    void initialize() override {
        ledger = check_and_cast<Ledger *>(getModuleByPath("^.ledger"));
        row = getIndex() * ledger->nodes;
        waiting.resize(gateSize("port"));
        for (int port = 0; port < gateSize("port"); port++) timers.push_back(new Timer(SENT, port));
        getRNG(0)->intRand();  // the recorded runs spend one word for each node before the first packet
        for (int goal = 0; goal < ledger->nodes; goal++) {
            if (goal == getIndex() || (ledger->spreadStarts && ledger->rate[row + goal] == 0)) continue;
            if (!(ledger->rate[row + goal] > 0)) throw cRuntimeError("The rate to node %d is not above zero", goal);
            timers.push_back(new Timer(CREATION, goal));
            scheduleAt(ledger->firstPacket(row + goal), timers.back());
        }
    }

    void handleMessage(cMessage *message) override {
        if (message->getKind() == ARRIVAL)
            forward(static_cast<Datagram *>(message));
        else if (message->getKind() == CREATION)
            create(static_cast<Timer *>(message));
        else
            sendNext(static_cast<Timer *>(message)->subject);
    }

  private:
    Ledger *ledger = nullptr;
    int row = 0;
    std::vector<Timer *> timers;  // one for each port, then one for each flow
    std::vector<std::deque<Datagram *>> waiting;

    void create(Timer *flow) {
        auto *packet = new Datagram;
        packet->setBitLength(std::min<int64_t>(exponential(1000), LARGEST_BITS));
        packet->source = getIndex();
        packet->goal = flow->subject;
        packet->hopsLeft = ledger->split ? SPLIT_HOPS : ledger->nodes;
        double period = 1 / ledger->rate[row + flow->subject];
        simtime_t since = std::max(simTime(), truncated(period));  // an early first packet brings no others forward
        scheduleAt(since + truncated(exponential(period)), flow);
        if (ledger->split)  // its port is drawn after the sizes of all that are created at this instant
            scheduleAt(simTime(), packet);
        else
            forward(packet);
        if (ledger->timeIsUp()) endSimulation();
    }

    void forward(Datagram *packet) {
        if (packet->goal == getIndex()) {
            ledger->deliver(*packet);
            delete packet;
            return;
        }
        int port = portFor(packet->goal);
        if (port < 0 || port >= static_cast<int>(waiting.size())) throw cRuntimeError("There is no port %d", port);
        ledger->offer(ledger->firstPort[getIndex()] + port, packet->getBitLength());
        bool busy = timers[port]->isScheduled();
        if (packet->hopsLeft-- == 0 || static_cast<int>(waiting[port].size()) + busy >= ledger->queueLimit) {
            ledger->drop();
            delete packet;
            return;
        }
        waiting[port].push_back(packet);
        if (!busy) sendNext(port);
    }

    int portFor(int goal) {
        if (!ledger->multipath) {
            double entry = ledger->route[row + goal];
            return ledger->split ? uniform(0, 1) >= entry : static_cast<int>(entry);
        }
        std::vector<int> ports;
        for (int port = 0; port < static_cast<int>(waiting.size()); port++)
            if (ledger->route[(ledger->firstPort[getIndex()] + port) * ledger->nodes + goal]) ports.push_back(port);
        if (ports.size() <= 1) return ports.empty() ? -1 : ports[0];
        return ports[static_cast<int>(uniform(0, 1) * ports.size())];
    }

    void sendNext(int port) {
        if (waiting[port].empty()) return;
        Datagram *packet = waiting[port].front();
        waiting[port].pop_front();
        cGate *out = gate("port$o", port);
        simtime_t takes = truncated(packet->getBitLength() / out->getTransmissionChannel()->getNominalDatarate());
        send(packet, SendOptions().duration(takes), out);
        scheduleAfter(takes, timers[port]);
    }
};

Define_Module(Ledger);
Define_Module(Node);
