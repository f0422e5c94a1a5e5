import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import static javax.transaction.xa.XAResource.TMENDRSCAN;
import static javax.transaction.xa.XAResource.TMFAIL;
import static javax.transaction.xa.XAResource.TMNOFLAGS;
import static javax.transaction.xa.XAResource.TMRESUME;
import static javax.transaction.xa.XAResource.TMSTARTRSCAN;
import static javax.transaction.xa.XAResource.TMSUCCESS;
import static javax.transaction.xa.XAResource.TMSUSPEND;

import busbridge.client.BusbridgeConnectionFactory;

import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.QueueBrowser;
import jakarta.jms.TransactionInProgressException;
import jakarta.jms.TransactionRolledBackException;
import jakarta.jms.XAConnection;
import jakarta.jms.XAJMSContext;
import jakarta.jms.XASession;

import java.lang.ref.WeakReference;
import java.util.Enumeration;
import java.util.List;
import java.util.concurrent.FutureTask;

import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;

/** XAResource, called as a transaction manager would. */
public final class ResourceCases extends XaScenario {
    private record Id(int getFormatId, byte[] getGlobalTransactionId, byte[] getBranchQualifier)
            implements Xid {}

    private XASession session;
    private XAResource resource;
    private Xid first, second;

    @Override
    void prepare() throws Exception {
        super.prepare();
        first = new Id(7, name.getBytes("UTF-8"), new byte[] {-1});
        second = new Id(7, name.getBytes("UTF-8"), new byte[] {2});
        connect();
    }

    private void connect() throws JMSException {
        XAConnection connection = keep(factory.createXAConnection());
        connection.start();
        session = connection.createXASession();
        resource = session.getXAResource();
    }

    private void send(String body) throws JMSException {
        session.createProducer(out).send(session.createTextMessage(body));
    }

    /** Moves a message from one queue to the other, in the first branch. */
    private void move() throws Exception {
        put(in, "order");
        resource.start(first, TMNOFLAGS);
        send(session.createConsumer(in).receive(PATIENCE).getBody(String.class));
        resource.end(first, TMSUCCESS);
    }

    public void aBranchIsRecoveredAfterACrash() throws Exception {
        move();
        assertEquals(XAResource.XA_OK, resource.prepare(first));
        CaseRunner.ask("crash");
        expect(in);
        expect(out);
        connect();
        assertEquals(List.of(resource.recover(TMSTARTRSCAN)), List.of(first));
        assertEquals(0, resource.recover(TMENDRSCAN).length);
        resource.commit(first, false);
        resource.commit(first, false);
        expect(in);
        expect(out, "order");
        expectCode(XAException.XAER_NOTA, () -> resource.commit(second, false));
    }

    public void aCommitIsRetriedOnTheSameResource() throws Exception {
        move();
        resource.prepare(first);
        CaseRunner.ask("kill");
        expectCode(XAException.XAER_RMFAIL, () -> resource.commit(first, false));
        CaseRunner.ask("start");
        resource.commit(first, false);
        expect(out, "order");
    }

    public void workFromBeforeAFailoverCannotBePrepared() throws Exception {
        factory =
                new BusbridgeConnectionFactory(
                        "failover:(" + url + ")?jms.clientID=one&jms.prefetchPolicy.all=0");
        connect();
        factory = new BusbridgeConnectionFactory(url + "?jms.prefetchPolicy.all=0");
        move();
        CaseRunner.ask("crash");
        expectCode(XAException.XA_RBCOMMFAIL, () -> resource.prepare(first));
        expect(out);
        expect(in, "order");
    }

    /** Qpid keeps a closed consumer's link for as long as the transaction that it was in. */
    public void aClosedConsumerLeavesItsQueue() throws Exception {
        put(in, "closed after its branch", "closed within its branch");
        for (Xid xid : List.of(first, second)) {
            MessageConsumer consumer = session.createConsumer(in);
            resource.start(xid, TMNOFLAGS);
            consumer.receive(PATIENCE);
            if (xid == second) {
                consumer.close();
            }
            resource.end(xid, TMSUCCESS);
            resource.commit(xid, true);
            consumer.close();
            awaitAnswer(0, "consumers", name);
        }
        expect(in);
    }

    public void aClosedBrowserIsLetGo() throws Exception {
        put(in, "order");
        QueueBrowser browser = session.createBrowser(in);
        // Qpid's browser is its own enumeration.
        WeakReference<Enumeration<?>> held = new WeakReference<>(browser.getEnumeration());
        assertTrue(held.get().hasMoreElements());
        browser.close();
        browser = null;
        send("ends the transaction, which holds it too");
        System.gc();
        assertNull(held.get());
        expect(in, "order");
    }

    public void aSessionServesManyBranches() throws Exception {
        put(in, "0");
        MessageConsumer consumer = session.createConsumer(in);
        MessageProducer producer = session.createProducer(in);
        for (int i = 0; i < 600; i++) {
            Xid xid = new Id(i, first.getGlobalTransactionId(), new byte[0]);
            resource.start(xid, TMNOFLAGS);
            assertEquals("" + i, consumer.receive(PATIENCE).getBody(String.class));
            producer.send(session.createTextMessage("" + (i + 1)));
            resource.end(xid, TMSUCCESS);
            resource.prepare(xid);
            resource.commit(xid, false);
        }
        expect(in, "600");
    }

    public void requestsAreAnsweredHoweverTheUrlHasMessagesSent() throws Exception {
        for (String option : List.of("forceAsyncSend", "presettlePolicy.presettleProducers")) {
            factory = new BusbridgeConnectionFactory(url + "?jms." + option + "=true");
            connect();
            expectCode(XAException.XAER_NOTA, () -> resource.commit(first, false));
            resource.start(second, TMNOFLAGS);
            for (int i = 0; i < 21; i++) {
                send("one too many");
            }
            resource.end(second, TMSUCCESS);
            expectCode(XAException.XA_RBROLLBACK, () -> resource.prepare(second));
        }
    }

    public void aSendToNowhereFailsThePrepare() throws Exception {
        resource.start(first, TMNOFLAGS);
        send("first");
        session.createProducer(null).send(session.createQueue("Nowhere"), session.createMessage());
        resource.end(first, TMSUCCESS);
        expectCode(XAException.XA_RBROLLBACK, () -> resource.prepare(first));
        expect(out);
    }

    public void aRollbackRedelivers() throws Exception {
        move();
        resource.prepare(first);
        resource.rollback(first);
        resource.start(second, TMNOFLAGS);
        Message again = session.createConsumer(in).receive(PATIENCE);
        assertTrue(again.getJMSRedelivered());
        resource.end(second, TMFAIL);
        expectCode(XAException.XA_RBROLLBACK, () -> resource.prepare(second));
        expect(out);
        expect(in, "order");
    }

    public void onePhaseAndReadOnlyBranchesNeedNoPrepare() throws Exception {
        move();
        resource.commit(first, true);
        expect(out, "order");
        resource.start(second, TMNOFLAGS);
        resource.end(second, TMSUCCESS);
        assertEquals(XAResource.XA_RDONLY, resource.prepare(second));
    }

    public void branchesTakeTurnsOnOneSession() throws Exception {
        resource.start(first, TMNOFLAGS);
        send("outer 1");
        resource.end(first, TMSUSPEND);
        send("alone");
        resource.start(second, TMNOFLAGS);
        send("inner");
        resource.end(second, TMSUCCESS);
        resource.start(first, TMRESUME);
        send("outer 2");
        resource.end(first, TMSUCCESS);
        expect(out, "alone");
        resource.rollback(second);
        resource.prepare(first);
        resource.commit(first, false);
        expect(out, "outer 1", "outer 2");
    }

    public void aSessionMayCloseBeforeItsBranchEnds() throws Exception {
        move();
        assertThrows(TransactionInProgressException.class, session::commit);
        session.close();
        resource.prepare(first);
        resource.commit(first, false);
        expect(in);
        expect(out, "order");
    }

    public void aFullQueueFailsThePrepare() throws Exception {
        resource.start(first, TMNOFLAGS);
        for (int i = 0; i < 21; i++) {
            send("one too many");
        }
        resource.end(first, TMSUCCESS);
        expectCode(XAException.XA_RBROLLBACK, () -> resource.prepare(first));
        expect(out);
    }

    public void workAfterATimeOutDoesNotCommitAlone() throws Exception {
        resource.start(first, TMNOFLAGS);
        send("early");
        FutureTask<Void> reaper =
                new FutureTask<>(
                        () -> {
                            resource.end(first, TMFAIL);
                            resource.rollback(first);
                            return null;
                        });
        new Thread(reaper).start();
        reaper.get();
        assertThrows(TransactionRolledBackException.class, () -> send("late"));
        expect(out);
    }

    public void anOperatorsDecisionIsHeuristic() throws Exception {
        move();
        resource.prepare(first);
        CaseRunner.ask("decide", "rollback");
        expectCode(XAException.XA_HEURRB, () -> resource.commit(first, false));
        resource.forget(first);
        expect(in, "order");
    }

    public void aContextHasAResourceToo() throws Exception {
        put(in, "order");
        XAJMSContext context = keep(factory.createXAContext());
        resource = context.getXAResource();
        resource.start(first, TMNOFLAGS);
        String body = context.createConsumer(in).receiveBody(String.class, PATIENCE);
        context.createProducer().setProperty("n", 1).setPriority(7).send(out, body);
        resource.end(first, TMSUCCESS);
        resource.prepare(first);
        expect(out);
        resource.commit(first, false);
        expect(in);
        expect(out, "order");
    }
}
