import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;

import busbridge.client.Coordinator;

import com.arjuna.ats.arjuna.common.recoveryPropertyManager;
import com.arjuna.ats.arjuna.recovery.RecoveryManager;
import com.arjuna.ats.internal.arjuna.recovery.AtomicActionRecoveryModule;
import com.arjuna.ats.internal.jta.recovery.arjunacore.XARecoveryModule;
import com.arjuna.ats.jta.recovery.XAResourceRecoveryHelper;

import jakarta.jms.MessageListener;
import jakarta.jms.XAJMSContext;
import jakarta.transaction.TransactionManager;

import org.messaginghub.pooled.jms.JmsPoolXAConnectionFactory;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.listener.DefaultMessageListenerContainer;
import org.springframework.transaction.jta.JtaTransactionManager;
import org.springframework.transaction.support.TransactionTemplate;

import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;

import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;

/** Narayana as the transaction manager, pooled-jms to enlist sessions, and Spring on top. */
public final class ManagerCases extends XaScenario {
    private final TransactionManager manager =
            com.arjuna.ats.jta.TransactionManager.transactionManager();
    private final JtaTransactionManager spring = new JtaTransactionManager(manager);

    private JmsPoolXAConnectionFactory pool() {
        JmsPoolXAConnectionFactory pool = new JmsPoolXAConnectionFactory();
        pool.setConnectionFactory(factory);
        pool.setTransactionManager(manager);
        keep(pool::stop);
        return pool;
    }

    public void aListenerContainerCommitsOnlyWhatSucceeds() throws Exception {
        // Two pools are two branches, so Narayana has to prepare.
        JmsTemplate template = new JmsTemplate(pool());
        AtomicInteger attempts = new AtomicInteger();
        DefaultMessageListenerContainer container = new DefaultMessageListenerContainer();
        container.setConnectionFactory(pool());
        container.setTransactionManager(spring);
        container.setDestination(in);
        container.setErrorHandler(expected -> {});
        MessageListener listener =
                message -> {
                    template.convertAndSend(out, "attempt " + attempts.incrementAndGet());
                    if (attempts.get() < 3) {
                        throw new IllegalStateException("not yet");
                    }
                };
        container.setMessageListener(listener);
        container.afterPropertiesSet();
        container.start();
        keep(container::shutdown);
        put(in, "order");
        awaitAnswer(1, "depth", name + "Out");
        awaitAnswer(0, "prepared");
        container.shutdown();
        assertEquals("attempt 3", template.receiveAndConvert(out));
        expect(in);
    }

    public void aNewTransactionOutlivesTheOneAroundIt() {
        JmsTemplate template = new JmsTemplate(pool());
        TransactionTemplate outer = new TransactionTemplate(spring);
        TransactionTemplate inner = new TransactionTemplate(spring);
        inner.setPropagationBehavior(TransactionTemplate.PROPAGATION_REQUIRES_NEW);
        assertThrows(
                ArithmeticException.class,
                () ->
                        outer.executeWithoutResult(
                                status -> {
                                    template.convertAndSend(out, "outer");
                                    inner.executeWithoutResult(
                                            nested -> template.convertAndSend(out, "inner"));
                                    throw new ArithmeticException();
                                }));
        expect(out, "inner");
    }

    /** A resource that is prepared after ours, and kills the bridge then. */
    private static final class Killer extends Coordinator {
        Killer() {
            super(null, null);
        }

        @Override
        public void start(Xid xid, int flags) {}

        @Override
        public void end(Xid xid, int flags) {}

        @Override
        public int prepare(Xid xid) {
            try {
                awaitAnswer(1, "prepared");
                CaseRunner.ask("kill");
            } catch (Exception failure) {
                throw new AssertionError(failure);
            }
            return XA_OK;
        }

        @Override
        public void commit(Xid xid, boolean onePhase) {}
    }

    public void narayanaFinishesACommitThatACrashCutOff() throws Exception {
        XAJMSContext context = keep(factory.createXAContext());
        manager.begin();
        manager.getTransaction().enlistResource(context.getXAResource());
        context.createProducer().send(out, "order");
        manager.getTransaction().enlistResource(new Killer());
        manager.commit();
        CaseRunner.ask("start");
        expect(out);

        var settings = recoveryPropertyManager.getRecoveryEnvironmentBean();
        XARecoveryModule module = new XARecoveryModule();
        settings.setRecoveryBackoffPeriod(1);
        settings.setRecoveryListener(false);
        settings.setRecoveryModules(List.of(new AtomicActionRecoveryModule(), module));
        XAResource fresh = keep(factory.createXAContext()).getXAResource();
        module.addXAResourceRecoveryHelper(
                new XAResourceRecoveryHelper() {
                    @Override
                    public boolean initialise(String text) {
                        return true;
                    }

                    @Override
                    public XAResource[] getXAResources() {
                        return new XAResource[] {fresh};
                    }
                });
        RecoveryManager.manager(RecoveryManager.DIRECT_MANAGEMENT).scan();
        expect(out, "order");
    }
}
